"""Recognises the classic ways in which one tensor is a wrong copy of another."""

from itertools import permutations

import torch

_SHARE = 1e-4  # of the largest value, within which two tensors count as the same
_MAX_RANK, _MAX_CHANNELS = 6, 16


def _same(ours: torch.Tensor, theirs: torch.Tensor) -> bool:
    return ours.shape == theirs.shape and bool(
        (ours - theirs).abs().max() <= _SHARE * ours.abs().max()
    )


def _permuted(ours: torch.Tensor, theirs: torch.Tensor) -> str:
    if ours.dim() > _MAX_RANK:
        return ""
    for order in list(permutations(range(ours.dim())))[1:]:
        if _same(ours.permute(order), theirs):
            moved = [dim for dim, source in enumerate(order) if dim != source]
            if len(moved) == 2:
                return f"C++ has it transposed, in dimensions {moved[0]} and {moved[1]}"
            return f"C++ has it permuted, as by permute{order}"
    return ""


def _swapped_channels(ours: torch.Tensor, theirs: torch.Tensor) -> str:
    if ours.shape != theirs.shape or ours.dim() < 2:
        return ""
    for dim in range(ours.dim()):
        if _same(ours.flip(dim), theirs):
            return f"C++ has the channels swapped: dimension {dim} is reversed"
        if ours.shape[dim] <= _MAX_CHANNELS:
            rows = [tensor.movedim(dim, 0).flatten(1) for tensor in (theirs, ours)]
            order = torch.cdist(rows[0], rows[1], p=1).argmin(1)
            if len(order.unique()) == len(order) and _same(ours.index_select(dim, order), theirs):
                return f"C++ has the channels swapped: dimension {dim} goes {order.tolist()}"
    return ""


def _scaled(ours: torch.Tensor, theirs: torch.Tensor) -> str:
    if ours.shape != theirs.shape or len(ours.unique()) < 3:
        return ""
    factor, offset = (ours * theirs).sum() / ours.square().sum(), (theirs - ours).mean()
    # What is left over has to be small beside the change, or any near copy would fit.
    change = (theirs - ours).abs().max() * 1e-2
    if factor and _same(ours * factor, theirs) and (ours * factor - theirs).abs().max() < change:
        return f"C++ is Python times a constant factor, {factor:.5g} (1/{1 / factor:.5g})"
    if _same(ours + offset, theirs) and (ours + offset - theirs).abs().max() < change:
        return f"C++ is Python plus a constant, {offset:.5g}"
    return ""


def relation(python: torch.Tensor, cpp: torch.Tensor) -> str:
    """Says in words how `cpp` derives from `python`, or returns "" if in no known way."""
    if python.numel() != cpp.numel() or python.numel() < 2:
        return ""
    if python.is_complex() or cpp.is_complex():
        return ""
    ours, theirs = (tensor.detach().cpu().double().nan_to_num(0, 0, 0) for tensor in (python, cpp))
    if ours.min() == ours.max():
        return ""
    if _same(ours, theirs) or not _same(ours.flatten().sort()[0], theirs.flatten().sort()[0]):
        return _scaled(ours, theirs)
    if found := _permuted(ours, theirs) or _swapped_channels(ours, theirs):
        return found
    if _same(ours.flatten(), theirs.flatten()):
        return "C++ has the same values in another shape"
    return "C++ has the same values, permuted: is there a reshape in place of a transpose?"
