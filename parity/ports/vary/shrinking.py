"""Makes the failing input of a port small."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial

from torch import Tensor

from parity.core.model.calls import Call
from parity.core.shrinking import ShrinkPass, shrink
from parity.core.values.tensors import is_inexact
from parity.ports.vary.sizes import Accepts, groups_of
from parity.ports.vary.variation import changing

_MOST_TRIES = 60


def _rounded(digits: int, tensor: Tensor) -> Tensor:
    if not (tensor.is_floating_point() and is_inexact(tensor.dtype)):
        return tensor
    return tensor.double().round(decimals=digits).to(tensor)


def shrunk(call: Call, fails: Callable[[Call], bool], accepts: Accepts, has_pointers: bool) -> Call:
    """Returns a call that still fails, with smaller sizes and rounder values."""

    def smaller_sizes(current: Call) -> Iterator[Callable[[], Call]]:
        for group in groups_of(current, accepts, has_pointers):
            for size in dict.fromkeys((1, 2, 3, group.size // 2, group.size - 1)):
                if 0 < size < group.size and group.axis is None:
                    yield partial(group.resized, current, size)

    call = shrink(call, [ShrinkPass(smaller_sizes, _MOST_TRIES, restarts_until=_MOST_TRIES)], fails)
    rounder = (changing(None, partial(_rounded, digits))(call) for digits in (1, 3))
    return next(filter(fails, rounder), call)
