"""Makes inputs that no search has seen, from those of a trial."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import torch

from parity.core.model.case import Trial
from parity.core.values.placement import on_cpu, stays_on_cpu
from parity.core.values.tensors import is_inexact, map_leaves, tensors_in


def _moved(tensor: torch.Tensor, is_first: bool, generator: torch.Generator) -> torch.Tensor:
    """Each stays valid: zeros, signs and the range are kept, and later integers may be lengths."""
    if is_inexact(tensor.dtype):
        shrink = 1 - 0.3 * torch.rand(tensor.shape, generator=generator).to(tensor)
        moved = tensor.detach() * shrink
    elif is_first and tensor.dim():
        moved = tensor.flatten().roll(1).view(tensor.shape)
    else:
        return tensor
    moved.requires_grad_(tensor.requires_grad)
    return on_cpu(moved) if stays_on_cpu(tensor) else moved


def with_fresh_inputs(trial: Trial) -> Trial | None:
    """None if it has no tensor that could be changed."""
    generator, moved = torch.Generator().manual_seed(trial.seed), dict[int, torch.Tensor]()
    is_new = False
    for step in trial.steps:
        for place, tensor in enumerate(tensors_in((step.args, step.kwargs))):
            fresh = moved.setdefault(id(tensor), _moved(tensor, not place, generator))
            is_new |= not torch.equal(fresh, tensor)

    def swapped(value: Any) -> Any:
        return map_leaves(value, lambda leaf: moved.get(id(leaf), leaf))

    steps = (
        replace(
            step,
            args=swapped(step.args),
            kwargs=swapped(dict(step.kwargs)),
            cpp_values=swapped(dict(step.cpp_values)),
            differentiate=swapped(step.differentiate),
        )
        for step in trial.steps
    )
    return replace(trial, steps=tuple(steps)) if is_new else None
