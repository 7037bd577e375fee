"""The same values, laid out in memory in other ways."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

import torch
from torch import Tensor

from parity.core.model.calls import Call
from parity.core.values.tensors import is_inexact
from parity.ports.vary.variation import MOST_TENSORS, Variation, changing, tensors_of

_OF_GRADIENTS = ("transposed", "sliced", "expanded", "channels-last", "unaligned")
_COMBINED = ("transposed", "sliced from wider rows", "unaligned")
_ALIGNED = 64  # elements


def _filler(tensor: Tensor) -> Tensor:
    """For the gaps. It is as valid as the tensor's own values, and differs from them."""
    rolled = tensor.flatten().roll(1).view(tensor.shape)
    return rolled * 0.75 if is_inexact(tensor.dtype) else rolled


def _transposed(tensor: Tensor) -> Tensor:
    return tensor.mT.contiguous().mT if tensor.dim() > 1 else tensor


def _outer_transposed(tensor: Tensor) -> Tensor:
    return tensor.transpose(0, 1).contiguous().transpose(0, 1) if tensor.dim() > 2 else tensor


def _channels_last(tensor: Tensor) -> Tensor:
    formats = {4: torch.channels_last, 5: torch.channels_last_3d}
    return (
        tensor.contiguous(memory_format=formats[tensor.dim()])
        if tensor.dim() in formats
        else tensor
    )


def _every_other(tensor: Tensor) -> Tensor:
    return torch.stack([tensor, _filler(tensor)], -1)[..., 0] if tensor.dim() else tensor


def _part_of_wider_rows(tensor: Tensor) -> Tensor:
    if tensor.dim() < 2:
        return tensor
    return torch.cat([tensor, _filler(tensor)], -1)[..., : tensor.shape[-1]]


def _expanded(tensor: Tensor) -> Tensor:
    dim = next((dim for dim, size in enumerate(tensor.shape) if size > 1), None)
    return tensor if dim is None else tensor.narrow(dim, 0, 1).clone().expand_as(tensor)


def _after(count: int) -> Callable[[Tensor], Tensor]:
    def moved(tensor: Tensor) -> Tensor:
        if not tensor.numel():
            return tensor
        ahead = _filler(tensor).flatten()[torch.arange(count) % tensor.numel()]
        return torch.cat([ahead, tensor.flatten()])[count:].view(tensor.shape)

    return moved


_LAYOUTS = {
    "transposed": _transposed,
    "channels-last": _channels_last,
    "sliced with a step of 2": _every_other,
    "sliced from wider rows": _part_of_wider_rows,
    "with its first two dimensions transposed": _outer_transposed,
    "unaligned": _after(1),
    "at an offset in its storage": _after(_ALIGNED),
    "expanded": _expanded,
}


def _differs(tensor: Tensor, other: Tensor) -> bool:
    strides = zip(tensor.shape, tensor.stride(), other.stride(), strict=True)
    is_moved = tensor.storage_offset() != other.storage_offset()
    return is_moved or any(size > 1 and before != after for size, before, after in strides)


def layouts(call: Call, names: Sequence[str], has_gradients: bool) -> Iterator[Variation]:
    tensors = tensors_of(call)[:MOST_TENSORS]
    for text, change in _LAYOUTS.items():
        numbers = [n for n, tensor in enumerate(tensors) if _differs(tensor, change(tensor))]
        # Equal rows would not be what the tensor of an index or an offset is meant to hold.
        if change is _expanded:
            numbers = [n for n in numbers if is_inexact(tensors[n].dtype)]
        for number in numbers:
            make = changing(number, change)
            is_expanded = change is _expanded
            yield Variation(
                f"{names[number]} {text}",
                make,
                has_kinks=is_expanded,
                is_expanded=is_expanded,
                is_worth_combining=text in _COMBINED,
            )
        if len(numbers) > 1 and change is not _expanded:
            yield Variation(f"every tensor {text}", changing(None, change))
    if has_gradients:
        for layout in _OF_GRADIENTS:
            yield Variation(f"the incoming gradient {layout}", cotangents=layout)


def hardest_layout() -> Variation:
    """The one that stands for all others in a large call."""

    def change(tensor: Tensor) -> Tensor:
        return _every_other(tensor.mT).mT if tensor.dim() > 1 else _every_other(tensor)

    return Variation(
        "every tensor transposed and sliced", changing(None, change), cotangents="sliced"
    )


def conjugates(call: Call, names: Sequence[str]) -> Iterator[Variation]:
    for number, tensor in enumerate(tensors_of(call)[:MOST_TENSORS]):
        if tensor.is_complex() and not tensor.is_conj():
            make = changing(number, lambda tensor: tensor.conj_physical().conj())
            yield Variation(f"{names[number]} as a lazy conjugate", make)
