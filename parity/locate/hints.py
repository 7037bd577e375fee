"""Tries the classic causes on the layer that differs first."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import torch
from torch import nn
from torch.func import functional_call

from parity.locate.layer_calls import LayerCall, Output
from parity.locate.matching import Operators, Target
from parity.locate.relations import relation
from parity.model.case import Checks
from parity.values.tensors import map_leaves, tensors_in

MODE_REMEDY = "is a call of eval(), train() or register_module missing?"
_LOOSE = Checks(rtol=1e-4, atol=1e-6)
_SCALING_DROPOUT = (nn.Dropout, nn.Dropout1d, nn.Dropout2d, nn.Dropout3d)
_RATE_STEP = 0.008  # above what bfloat16 loses
_COLOURS = 3
_MOST_CANDIDATES, _LATER_INPUTS = 200, 4


def _related(tensor: torch.Tensor, operators: Operators) -> str:
    # The latest first: an early one may be what C++ went on to get right, such as the raw input.
    candidates = operators.of_size(tensor.numel())[:_MOST_CANDIDATES][::-1]
    return next(filter(None, (relation(tensor, seen.snapshot.tensor()) for seen in candidates)), "")


def _experiments(
    call: LayerCall, operators: Operators
) -> Iterator[tuple[str, tuple[Any, ...], dict[str, torch.Tensor]]]:
    """Each is a hint, and the arguments and weights with which the layer runs again."""
    modes = {part: part.training for part in call.module.modules()}
    ours, theirs = ("train", "eval") if call.module.training else ("eval", "train")
    call.module.train(theirs == "train")
    try:
        yield (
            f"C++ runs it in {theirs} mode, and Python in {ours} mode: {MODE_REMEDY}",
            call.args,
            {},
        )
    finally:
        for part, was_training in modes.items():
            part.training = was_training
    for name, weight in call.module.named_parameters(recurse=False):
        if weight.dim() == 2 and weight.shape[0] == weight.shape[1]:
            yield f"C++ uses its {name} transposed", call.args, {name: weight.t()}
    if call.args and isinstance(first := call.args[0], torch.Tensor):
        for dim in (dim for dim, size in enumerate(first.shape) if size == _COLOURS):
            hint = (
                f"its input has the channels swapped in C++ (RGB, BGR): dimension {dim} is reversed"
            )
            yield hint, (first.flip(dim), *call.args[1:]), {}
        given = operators.find(Target(first, None, _LOOSE)).seen if first.numel() else None
        for later in operators.after(given)[:_LATER_INPUTS] if given else ():
            other = later.snapshot.tensor().to(first.device)
            how = relation(first, other) or f"it comes from {later.operator or 'no operator'}"
            hint = f"the layer itself agrees, but C++ changes its input before the call: {how}"
            yield hint, (other, *call.args[1:]), {}


def _reproduces_cpp(
    output: Output, args: tuple[Any, ...], weights: dict[str, torch.Tensor], operators: Operators
) -> bool:
    call = output.call
    buffers = {name: buffer.clone() for name, buffer in call.module.named_buffers()}
    args = map_leaves(
        args, lambda value: value.clone() if isinstance(value, torch.Tensor) else value
    )
    with suppress(Exception), torch.no_grad():  # an experiment that the layer refuses says nothing
        result = functional_call(call.module, buffers | weights, args, dict(call.kwargs))
        changed = list(tensors_in(result))[call.outputs.index(output)]
        is_new = not torch.allclose(changed, output.value, rtol=1e-3, atol=1e-5)
        match = operators.find(Target(changed, None, _LOOSE))
        # C++ has the input of a dropout whether or not it drops from it.
        is_kept = match.seen is not None and not operators.dropout_after(match.seen)
        return is_new and match.kind == "same" and is_kept
    return False


def dropout_rate_hint(output: Output, operators: Operators) -> str:
    """Whatever its mask, dropout scales what it keeps by 1 / (1 - p)."""
    layer, given = output.call.module, next(tensors_in(output.call.args), None)
    if not (isinstance(layer, _SCALING_DROPOUT) and layer.training and given is not None):
        return ""
    before = operators.find(Target(given, None, _LOOSE)).seen
    if not (before and (after := operators.dropout_after(before))):
        return ""
    scale = (after.snapshot.tensor() / before.snapshot.tensor()).nan_to_num(0, 0, 0).max().item()
    if scale < 1 or abs(1 - 1 / scale - layer.p) < _RATE_STEP:
        return ""
    return f"C++ drops with p={1 - 1 / scale:.3g}, and Python with p={layer.p:g}"


def hints_for(output: Output, operators: Operators) -> Iterator[str]:
    call = output.call
    for hint, args, weights in _experiments(call, operators):
        if _reproduces_cpp(output, args, weights, operators):
            yield hint
    if how := dropout_rate_hint(output, operators) or _related(output.value, operators):
        yield how
    for given in (tensor for tensor in tensors_in(call.args[:1]) if tensor.numel()):
        found = operators.find(Target(given, None, _LOOSE)).kind
        if call.parent and call.is_input_computed and found != "same":
            owner = call.parent.name or "the top module"
            how = _related(given, operators)
            yield f"its input differs already, so look at the code of {owner} before the call" + (
                f"; {how}" if how else ""
            )
