"""Makes the failing input of a port small."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice, product

from torch import Tensor

from parity.core.model.calls import Call
from parity.core.shrinking import ShrinkPass, shrink
from parity.core.values.tensors import is_inexact
from parity.ports.vary.sized import Sizes
from parity.ports.vary.sizes import Accepts, groups_of
from parity.ports.vary.variation import changing

_MOST_TRIES = 60
_TINY_TRIES, _MOST_TRIES_BY_NAME = 100, 300
_LARGEST_TINY, _TINY_NAMES, _MOST_TILES = 12, 4, 130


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


def _lower(size: int, least: int, first_try: int) -> list[int]:
    """The smallest first, and then ever nearer to the size, as in a bisection."""
    nearer = (size - (size >> shift) for shift in range(1, size.bit_length()))
    # A path for whole tiles is taken only at their multiples.
    tiles = (size - size // count for count in range(3, _MOST_TILES) if size % count == 0)
    steps = dict.fromkeys((first_try, 0, 1, 2, 3, 4, 8, 16, 32, *nearer, size - 1, *tiles))
    return [each for each in steps if least <= each < size]


def smallest_sizes(
    sizes: Sizes, defaults: Sizes, fails: Callable[[Sizes], bool], first_try: int = 0
) -> Sizes:
    """Returns sizes that still fail. One becomes 0 only if it is so by default, or was already."""
    least = {name: min(1, size, defaults[name]) for name, size in sizes.items()}
    tried = {tuple(sizes.values())}

    def is_new_and_fails(choice: Sizes) -> bool:
        is_new = tuple(choice.values()) not in tried
        tried.add(tuple(choice.values()))
        return is_new and fails(choice)

    def one_at_a_time(current: Sizes) -> Iterator[Callable[[], Sizes]]:
        for name, size in current.items():
            for lower in _lower(size, least[name], first_try or size):
                yield partial(dict, current, **{name: lower})

    # Where a fault lies between two sizes, neither can shrink alone.
    if 1 < len(sizes) <= _TINY_NAMES and not first_try:
        ranges = (range(least[name], min(size, _LARGEST_TINY) + 1) for name, size in sizes.items())
        tiny = (dict(zip(sizes, each, strict=True)) for each in sorted(product(*ranges), key=sum))
        sizes = next(filter(is_new_and_fails, islice(tiny, _TINY_TRIES)), sizes)
    by_name = ShrinkPass(one_at_a_time, _MOST_TRIES_BY_NAME, restarts_until=_MOST_TRIES_BY_NAME)
    return shrink(sizes, [by_name], is_new_and_fails)
