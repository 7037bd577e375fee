"""Other values and other dtypes, in tensors of the same shapes."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from parity.core.model.calls import Call
from parity.core.values.snapshot import dtype_name
from parity.core.values.tensors import is_inexact
from parity.ports.vary.sizes import Accepts
from parity.ports.vary.variation import (
    MOST_TENSORS,
    Variation,
    changing,
    has_inexact_values,
    leaves_of,
    tensors_of,
    with_leaf,
)

_DTYPES = (torch.float64, torch.float32, torch.float16, torch.bfloat16)
_COMPLEX_DTYPES = (torch.complex128, torch.complex64)  # few operators take complex32
_FACTORS = (1e2, 1e4, 1e-3, 1e-8)
_SMALL_SCALAR = 1e-2
_QUANTIZED_LIMITS = (127, 7, 8)
_SIGNED, _NO_INDEX = (torch.int8, torch.int16, torch.int32, torch.int64), 30_000


def _with(value: float, where: Callable[[int, int], slice], tensor: Tensor) -> Tensor:
    """`where` takes the number of elements and the length of a row."""
    changed = tensor.contiguous().clone()
    changed.view(-1)[where(tensor.numel(), tensor.shape[-1] if tensor.dim() else 1)] = value
    return changed


def _one(count: int, _: int) -> slice:
    return slice(count // 3, count // 3 + 1)


def _tied(tensor: Tensor) -> Tensor:
    """Halves, unless its values are too small for that."""
    size = float(tensor.abs().nan_to_num(0, 0, 0).max())
    step = 0.5 if size > 1 or not size else 2.0 ** math.floor(math.log2(size) - 1)
    return (tensor / step).round() * step


def _halves_beside(limit: int, tensor: Tensor) -> Tensor:
    """A quantizer with that limit gets a scale of 1 in every block, so its ties are exact.

    Larger halves would give other quantizers inexact ties, which right programs round either way.
    """
    pattern = tensor.new_tensor([-limit, 0.5, -2.5, 1.5, -0.5, 2.5, -1.5])
    return pattern[torch.arange(tensor.numel()) % len(pattern)].reshape(tensor.shape)


def _first_everywhere(tensor: Tensor) -> Tensor:
    return tensor.flatten()[:1].expand(tensor.numel()).reshape(tensor.shape).clone()


def _of_floats(number: int, name: str, is_complex: bool) -> Iterator[Variation]:
    def varied(text: str, change: Callable[[Tensor], Tensor], **kinds: Any) -> Variation:
        return Variation(text.format(name), changing(number, change), **kinds)

    for factor in _FACTORS:
        yield varied(f"{{}} times {factor:g}", partial(torch.mul, other=factor))
    # Rounding then makes neighbours equal.
    yield varied("{} plus 1000", partial(torch.add, other=1000), has_kinks=True)
    yield varied("{} minus 1000", partial(torch.sub, other=1000), has_kinks=True)
    yield varied("{} negated", torch.neg)
    zeros = partial(_with, 0, lambda *_: slice(0, None, 3))
    yield varied("zeros in {}", zeros, has_kinks=True, has_some_zeros=True)
    yield varied("{} all zeros", torch.zeros_like, has_kinks=True)
    if is_complex:  # it has no order, and right programs part on its infinities
        return
    # Lanes that pad a remainder with zeros then win a maximum.
    yield varied("{} all negative", lambda tensor: -tensor.abs())
    yield varied("ties in {}", _tied, has_kinks=True)
    for limit in _QUANTIZED_LIMITS:
        halves = partial(_halves_beside, limit)
        yield varied(f"halves beside -{limit} in {{}}", halves, has_kinks=True)
    yield varied("{} all equal", _first_everywhere, has_kinks=True)
    yield varied("a NaN in {}", partial(_with, math.nan, _one), has_nan=True)
    for value in (math.inf, -math.inf):
        yield varied(f"one {value} in {{}}", partial(_with, value, _one), has_infinity=True)
    masked = partial(_with, -math.inf, lambda _, row: slice(row))
    yield varied("a row of -inf in {}", masked, has_infinity=True)


def _has_only_integer_data(call: Call, accepts: Accepts) -> bool:
    """Beside a float tensor, or where a large value is refused, they are indices or lengths."""
    tensors = tensors_of(call)
    if not tensors or any(tensor.dtype not in _SIGNED for tensor in tensors):
        return False
    larger = changing(0, lambda t: torch.full_like(t, min(_NO_INDEX, torch.iinfo(t.dtype).max)))
    return accepts(larger(call))


def values(call: Call, names: Sequence[str], accepts: Accepts) -> Iterator[Variation]:
    if _has_only_integer_data(call, accepts):
        yield Variation(f"{names[0]} negated", changing(0, torch.neg))
    for number, tensor in enumerate(tensors_of(call)[:MOST_TENSORS]):
        if has_inexact_values(tensor):
            yield from _of_floats(number, names[number], tensor.is_complex())
        elif tensor.numel() > 1:
            # Whatever its first value is, that one is valid.
            make = changing(number, _first_everywhere)
            yield Variation(f"{names[number]} all equal", make, has_kinks=True)


def _other_scalars(value: object) -> tuple[float, ...]:
    if type(value) is bool:
        return (not value,)
    if type(value) is not float:
        return ()
    # 0 and 1 often have paths of their own. An epsilon has to grow far before it shows.
    others = [0.0, value / 2, value * 1.5, 1.0] if value else [0.5, 1.0]
    if 0 < value < _SMALL_SCALAR:
        others.append(0.125)
    return tuple(other for other in dict.fromkeys(others) if other != value)


def scalars(call: Call) -> Iterator[Variation]:
    """Integers are left to the sizes, since they may tell the length of a buffer."""
    for place, old in enumerate(leaves_of(call)):
        for new in _other_scalars(old):
            make = partial(with_leaf, place=place, value=new)
            yield Variation(f"{new} for {old}", make, has_kinks=new in (0, 1))


def _cast(dtype: torch.dtype, tensor: Tensor) -> Tensor:
    if dtype.is_complex:
        return tensor.to(dtype) if tensor.is_complex() else tensor
    return tensor.to(dtype) if tensor.is_floating_point() and is_inexact(tensor.dtype) else tensor


def dtypes(call: Call) -> Iterator[Variation]:
    """Beside real data, a complex tensor is a table, such as rotary factors, and keeps its type."""
    given = {tensor.dtype for tensor in tensors_of(call)}
    family = _DTYPES if given.intersection(_DTYPES) else _COMPLEX_DTYPES
    present = given.intersection(family)
    for dtype in family:
        if present and {dtype} != present:
            cast, is_coarse = changing(None, partial(_cast, dtype)), dtype.itemsize == 2
            yield Variation(dtype_name(dtype), cast, is_coarse=is_coarse)
