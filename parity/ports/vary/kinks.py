"""Tells a gradient on a kink, which each side may choose, from one that is wrong at a zero."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial

import torch
from torch import Tensor

from parity.core.model.calls import Call
from parity.core.values.snapshot import Snapshot
from parity.judge.compare import errors_between
from parity.ports.vary.variation import has_inexact_values, with_tensors

_NUDGE = 1e-4  # of a tensor's largest value, or of 1
_MARGIN = 100  # since the jumps at many kinks may nearly cancel in a weight's gradient


def _nudged(step: float, number: int, tensor: Tensor) -> Tensor:
    if not has_inexact_values(tensor):
        return tensor
    noise = 1 + torch.rand(tensor.shape, generator=torch.Generator().manual_seed(number))
    return tensor + step * float(tensor.abs().max().clamp_min(1)) * noise.to(tensor)


def neighbours(call: Call) -> Iterator[Call]:
    """One on each side of every zero and every tie."""
    return (with_tensors(call, partial(_nudged, step)) for step in (_NUDGE, -_NUDGE))


def _distance(first: object, second: object) -> float:
    if isinstance(first, Snapshot) and isinstance(second, Snapshot) and first.shape == second.shape:
        return float(errors_between(first.elements(), second.elements()).max(initial=0))
    return float("nan")


def is_beyond_any_kink(python: object, cpp: object, nearby: Sequence[object]) -> bool:
    """At a kink, Python's own gradient jumps on the way to one of the neighbours."""
    error = _distance(python, cpp)
    return bool(nearby) and all(error > _MARGIN * _distance(python, each) for each in nearby)
