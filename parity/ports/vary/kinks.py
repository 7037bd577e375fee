"""The calls next to one, which show whether its gradient lies on a kink."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

import torch
from torch import Tensor

from parity.core.model.calls import Call
from parity.ports.vary.variation import has_inexact_values, with_tensors

_NUDGE = 1e-4  # of a tensor's largest value, or of 1


def _nudged(step: float, number: int, tensor: Tensor) -> Tensor:
    if not has_inexact_values(tensor):
        return tensor
    noise = 1 + torch.rand(tensor.shape, generator=torch.Generator().manual_seed(number))
    return tensor + step * float(tensor.abs().max().clamp_min(1)) * noise.to(tensor)


def neighbours(call: Call) -> Iterator[Call]:
    """One on each side of every zero and every tie."""
    return (with_tensors(call, partial(_nudged, step)) for step in (_NUDGE, -_NUDGE))
