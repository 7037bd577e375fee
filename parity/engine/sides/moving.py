"""Moves a Python module to a device, and back."""

from contextlib import ExitStack
from itertools import chain
from typing import Any

import torch
from torch import nn


def move(module: nn.Module, device: str) -> None:
    """Tied parameters stay tied, though torch replaces each on its way to some plug-in devices."""
    if device == "cpu" and all(
        tensor.is_cpu or tensor.is_meta for tensor in chain(module.parameters(), module.buffers())
    ):
        return
    slots = [
        (part._parameters, *item) for part in module.modules() for item in part._parameters.items()
    ]
    module.to(device)
    moved: dict[int, nn.Parameter | None] = {}
    for parameters, name, before in slots:
        parameters[name] = moved.setdefault(id(before), parameters[name])


def keep_tensors(module: nn.Module, undo: ExitStack) -> None:
    """When `undo` closes, the module has its present tensors again, each on its present device."""
    for part in module.modules():
        if isinstance(part, nn.RNNBase):  # which keeps a list of them
            undo.callback(setattr, part, "_flat_weights", part._flat_weights)
            undo.callback(setattr, part, "_flat_weight_refs", part._flat_weight_refs)
        tables: tuple[Any, ...] = part._parameters, part._buffers
        for slots in tables:  # in TorchScript, these are no dicts
            for name, tensor in slots.items():
                undo.callback(slots.__setitem__, name, tensor)
    for parameter in module.parameters():
        undo.callback(setattr, parameter, "grad", parameter.grad)
        parameter.grad = None
    for tensor in chain[torch.Tensor](module.parameters(), module.buffers()):
        undo.callback(setattr, tensor, "data", tensor.data)


def borrow(module: nn.Module, undo: ExitStack) -> None:
    """Lets calls change the module's buffers and modes, which it has back when `undo` closes."""
    keep_tensors(module, undo)
    for part in module.modules():
        undo.callback(setattr, part, "training", part.training)
        if getattr(part, "max_norm", None) and isinstance(part, nn.Embedding | nn.EmbeddingBag):
            part.weight.data = part.weight.detach().clone()  # which it rescales
    for buffer in module.buffers():
        buffer.data = buffer.detach().clone()
