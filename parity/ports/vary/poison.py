"""Fills the output buffers of a call with values that no kernel may rely on."""

from __future__ import annotations

import math
from collections.abc import Collection
from typing import Any, Literal

import torch
from torch import Tensor

from parity.core.model.buffers import Parameter
from parity.core.model.calls import Call
from parity.core.values.placement import on_cpu, stays_on_cpu
from parity.core.values.tensors import is_inexact, is_numeric_array, map_leaves

# NaN survives a product with zero, but a maximum or a minimum may pass over it.
Poison = Literal["NaN", "large numbers", "small numbers"]
_LARGE = 1e15  # whose square is finite in float32


def _values(poison: Poison, dtype: torch.dtype) -> list[Any]:
    if poison == "small numbers":
        return [0.25, 0.5, 0.125]
    if dtype == torch.bool:
        return [poison == "NaN"]
    if not is_inexact(dtype):
        large = min(torch.iinfo(dtype).max, 1 << 40) // 3
        return [large] if poison == "NaN" else [torch.iinfo(dtype).min // 3 or 2 * large]
    size = min(torch.finfo(dtype).max / 4, _LARGE)
    return [math.nan] if poison == "NaN" else [size, -size]


def _filled(tensor: Tensor, poison: Poison) -> Tensor:
    """Keeps its strides and its offset, which may be what a variation is about."""
    values = torch.tensor(_values(poison, tensor.dtype), dtype=tensor.dtype)
    steps = zip(tensor.shape, tensor.stride(), strict=True)
    offset = int(tensor.storage_offset())
    length = offset + 1 + sum(max(size - 1, 0) * step for size, step in steps)
    storage = values.repeat(-(-length // len(values)))
    return storage.as_strided(tensor.shape, tensor.stride(), offset).detach()


def _poisoned(buffer: Any, poison: Poison) -> Any:
    if isinstance(buffer, bytearray):
        return bytearray(_values(poison, torch.uint8) * len(buffer))
    if is_numeric_array(buffer):
        return _filled(torch.from_numpy(buffer.copy("K")), poison).numpy()
    filled = _filled(buffer, poison).requires_grad_(buffer.requires_grad)
    return on_cpu(filled) if stays_on_cpu(buffer) else filled


def with_poison(call: Call, outputs: Collection[Parameter], poison: Poison) -> Call:
    buffers = [call.args[each] if isinstance(each, int) else call.kwargs[each] for each in outputs]
    # An empty list that C++ resizes is an output too, and has nothing to poison.
    filled = {id(each): _poisoned(each, poison) for each in buffers if not isinstance(each, list)}
    if not filled:
        return call
    return Call(*map_leaves((call.args, dict(call.kwargs)), lambda v: filled.get(id(v), v)))
