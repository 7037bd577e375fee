"""What every module offers. cpp/include/parity/module_methods.h is the twin."""

import copy
from collections.abc import Callable, Mapping
from itertools import chain
from typing import Any

import torch
from torch import nn

from parity.model.case import Replaced


def _spoil(module: nn.Module) -> None:
    """Shows it if a copy still reads the tensors of its original."""
    for tensor in chain(module.parameters(), module.buffers()):
        tensor.data.fill_(7)


def _flags(module: nn.Module) -> dict[str, Any]:
    return {
        "requires_grad": {name: p.requires_grad for name, p in module.named_parameters()},
        "all_training": all(part.training for part in module.modules()),
        "any_training": any(part.training for part in module.modules()),
    }


def clone(module: nn.Module) -> Replaced:
    copied = copy.deepcopy(module)
    _spoil(module)
    return Replaced(copied, _flags(copied))


def to(module: nn.Module, dtype: torch.dtype) -> dict[str, Any]:
    return _flags(module.to(dtype))


def train(module: nn.Module, mode: bool = True) -> dict[str, Any]:
    return _flags(module.train(mode))


def freeze(module: nn.Module) -> dict[str, Any]:
    return _flags(module.requires_grad_(False))


def reload(module: nn.Module) -> dict[str, Any]:
    saved = copy.deepcopy(module.state_dict())
    _spoil(module)
    module.load_state_dict(saved)
    return _flags(module)


def zero_grad(module: nn.Module, set_to_none: bool = True) -> list[torch.Tensor | None]:
    for parameter in module.parameters():
        parameter.grad = torch.ones_like(parameter)
    module.zero_grad(set_to_none)
    return [parameter.grad for parameter in module.parameters()]


def given_tensors(given: Mapping[str, torch.Tensor]) -> dict[str, Any]:
    """What has become of the caller's tensors that the module was made from."""
    return {
        name: {"values": tensor.detach(), "requires_grad": tensor.requires_grad}
        for name, tensor in given.items()
    }


def from_pretrained(module: Any, *args: Any, **options: Any) -> Replaced:
    return Replaced(module.from_pretrained(*args, **options), None)


COMMON: dict[str, Callable[..., Any]] = {
    method.__name__: method
    for method in (clone, to, train, freeze, reload, zero_grad, given_tensors)
}
