"""The backward pass of a step. cpp/src/backward.cpp does the same in C++."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor

from parity.core.model.case import Probe
from parity.core.values.tensors import transposed

Roots = list[tuple[Tensor, Tensor]]  # each result that has a gradient, with its cotangent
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


def _cotangents(results: Iterable[Tensor | None], seed: int, layout: str = "") -> Roots:
    roots = []
    for number, tensor in enumerate(results, start=seed + 1):
        if tensor is not None and tensor.requires_grad:
            wide = torch.complex128 if tensor.is_complex() else torch.float64
            drawn = torch.randn(tensor.shape, generator=_GENERATOR.manual_seed(number), dtype=wide)
            roots.append((tensor, _laid_out(drawn.to(tensor.device, tensor.dtype), layout)))
    return roots


def _run(roots: Roots, inputs: Sequence[Tensor] = ()) -> Sequence[Tensor | None]:
    """The gradients of `inputs` are returned, and not accumulated."""
    if not roots:
        return ()
    # What Tensor.backward calls, after a shape check that spends 0.7 s importing sympy.
    gradients = torch.autograd.Variable._execution_engine.run_backward(
        tuple(tensor for tensor, _ in roots),
        tuple(cotangent for _, cotangent in roots),
        keep_graph=True,
        create_graph=bool(inputs),
        inputs=tuple(inputs),
        allow_unreachable=True,
        accumulate_grad=not inputs,
    )
    return gradients or ()


def run_backward(
    results: Sequence[Tensor], seed: int, leaves: Sequence[Tensor], probe: Probe | None
) -> tuple[bool, bool]:
    """Whether there was anything to differentiate, and whether a probe's cotangents changed."""
    if probe and probe.is_second_order:
        gradients = _run(_cotangents(results, seed), leaves) if leaves else ()
        _run(roots := _cotangents(gradients, seed + _SECOND_SEEDS))
        return bool(roots), False
    _run(roots := _cotangents(results, seed, probe.cotangents if probe else ""))
    if not probe:
        return bool(roots), False
    pairs = zip(roots, _cotangents(results, seed, probe.cotangents), strict=True)
    return bool(roots), any(not now.equal(given) for (_, now), (_, given) in pairs)
