"""Makes inputs that no search has seen, from those of a trial."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import torch

from parity.core.model.case import Trial
from parity.core.values.placement import on_cpu, stays_on_cpu
from parity.core.values.tensors import is_inexact, map_leaves, tensors_in


def _moved(generator: torch.Generator, tensor: torch.Tensor, is_first: bool) -> torch.Tensor:
    """Each stays valid: zeros, signs and the range are kept, and later integers may be lengths."""
    if is_inexact(tensor.dtype):
        return tensor * (1 - 0.3 * torch.rand(tensor.shape, generator=generator).to(tensor))
    return tensor.flatten().roll(1).view(tensor.shape) if is_first and tensor.dim() else tensor


def with_fresh_inputs(trial: Trial) -> Trial | None:
    """None if it has no tensor that could be changed."""
    return _with_tensors(trial, partial(_moved, torch.Generator().manual_seed(trial.seed)))


def with_floats(trial: Trial, change: Callable[[torch.Tensor], torch.Tensor]) -> Trial | None:
    """None if that changes nothing."""
    return _with_tensors(trial, lambda t, _: change(t) if is_inexact(t.dtype) else t)


def _with_tensors(
    trial: Trial, change: Callable[[torch.Tensor, bool], torch.Tensor]
) -> Trial | None:
    """`change` is also told whether the tensor is the first of its call."""
    moved: dict[int, torch.Tensor] = {}
    is_new = False
    for step in trial.steps:
        for place, tensor in enumerate(tensors_in((step.args, step.kwargs))):
            given = tensor.detach()
            if (fresh := change(given, not place)) is not given:
                fresh.requires_grad_(tensor.requires_grad)
                fresh = moved.setdefault(
                    id(tensor), on_cpu(fresh) if stays_on_cpu(tensor) else fresh
                )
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
