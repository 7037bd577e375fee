"""The backward pass of a step. cpp/src/backward.cpp does the same in C++."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor

from parity.model.case import Probe
from parity.values.tensors import transposed

_SECOND_SEEDS = 500
# Apart from the default generator, whose draws belong to the code under test.
_GENERATOR = torch.Generator()


def _laid_out(drawn: Tensor, layout: str) -> Tensor:
    if not (layout and drawn.dim() and drawn.numel()):
        return drawn
    if layout == "transposed":
        return transposed(drawn)
    if layout == "sliced":
        return torch.stack([drawn, -drawn], -1)[..., 0]
    if layout == "expanded":
        return drawn.flatten()[0].clone().expand_as(drawn)
    if layout == "channels-last":
        return drawn.contiguous(memory_format=torch.channels_last) if drawn.dim() == 4 else drawn
    return drawn.new_zeros(drawn.numel() + 1)[1:].view_as(drawn).copy_(drawn)


def _run(
    results: Iterable[Tensor | None], seed: int, layout: str = "", inputs: Sequence[Tensor] = ()
) -> Sequence[Tensor | None] | None:
    """None if no result has a gradient. Those of `inputs` are returned, and not accumulated."""
    roots, cotangents = [], []
    for number, tensor in enumerate(results, start=seed + 1):
        if tensor is not None and tensor.requires_grad:
            wide = torch.complex128 if tensor.is_complex() else torch.float64
            drawn = torch.randn(tensor.shape, generator=_GENERATOR.manual_seed(number), dtype=wide)
            roots.append(tensor)
            cotangents.append(_laid_out(drawn.to(tensor.device, tensor.dtype), layout))
    if not roots:
        return None
    # What Tensor.backward calls, after a shape check that spends 0.7 s importing sympy.
    gradients = torch.autograd.Variable._execution_engine.run_backward(
        tuple(roots),
        tuple(cotangents),
        keep_graph=True,
        create_graph=bool(inputs),
        inputs=tuple(inputs),
        allow_unreachable=True,
        accumulate_grad=not inputs,
    )
    return gradients or ()


def run_backward(
    results: Iterable[Tensor], seed: int, leaves: Sequence[Tensor], probe: Probe | None
) -> bool:
    """Whether there was anything to differentiate."""
    if not (probe and probe.is_second_order):
        return _run(results, seed, probe.cotangents if probe else "") is not None
    gradients = _run(results, seed, inputs=leaves) if leaves else None
    return _run(gradients or (), seed + _SECOND_SEEDS) is not None
