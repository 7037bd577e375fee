"""One more dimension in front, where the original takes it for a batch."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from functools import partial

import torch
from torch import Tensor

from parity.core.model.calls import Call
from parity.core.model.observation import Observation
from parity.core.values.snapshot import Snapshot
from parity.core.values.tensors import leaves_in
from parity.ports.vary.sizes import stretched
from parity.ports.vary.variation import Variation, tensors_of, with_tensors


def _batched(chosen: Collection[int], number: int, tensor: Tensor) -> Tensor:
    return stretched(tensor[None], 0, 2) if number in chosen else tensor


def batches(call: Call) -> Iterator[Variation]:
    """Of all tensors that have the first one's shape, and of the first alone."""
    shapes = [tensor.shape for tensor in tensors_of(call)]
    alike = tuple(number for number, shape in enumerate(shapes) if shape == shapes[0])
    for chosen in dict.fromkeys([alike, (0,)] if shapes else []):
        start = with_tensors(call, partial(_batched, chosen))
        yield Variation("one more dimension in front", start=start, is_batch=True)


def _begins_with(batch: object, single: object, may_be_kept: bool) -> bool:
    def holds(many: Tensor, one: Tensor) -> bool:
        if many.shape != (2, *one.shape):
            return may_be_kept and many.shape == one.shape
        return torch.allclose(many[0].to(one), one, 1e-2, 1e-3, equal_nan=True)

    many, one = ([each.tensor() for each in leaves_in(v, Snapshot)] for v in (batch, single))
    return len(many) == len(one) and all(map(holds, many, one))


def is_taken_for_a_batch(batch: Observation, single: Observation) -> bool:
    """It is not by `x.softmax(1)`, for which `x.softmax(-1)` is then a right port."""
    has_tensors = single.output is None or any(leaves_in(single.output, Snapshot))
    return (
        has_tensors
        and _begins_with(batch.output, single.output, may_be_kept=False)
        and _begins_with(list(batch.arguments), list(single.arguments), may_be_kept=True)
    )
