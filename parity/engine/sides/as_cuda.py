"""Makes "cuda" mean the stand-in in the user's own Python.

Questions about CUDA are answered so to that code alone. torch and other libraries would go on to
call cuDNN or the driver.
"""

from __future__ import annotations

import ctypes
import gc
from collections.abc import Callable
from functools import wraps
from typing import Any

import torch

from parity.core.model.devices import STAND_IN
from parity.core.system.callers import is_called_by_user


class _TypeOfStandIn(str):
    """Equals "cuda" too, so that `x.device.type == "cuda"` takes the kernel's path."""

    def __eq__(self, other: object) -> bool:
        return other in (STAND_IN, "cuda") if type(other) is str else other is self

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = str.__hash__


def _on_stand_in(device: Any = None) -> torch.device:
    index = device if device is None or isinstance(device, int) else torch.device(device).index
    return torch.device(STAND_IN if index is None else f"{STAND_IN}:{index}")


def _answer_for_user(name: str, answer: Callable[..., Any]) -> None:
    usual = getattr(torch.cuda, name)

    @wraps(usual)
    def either(*args: Any, **kwargs: Any) -> Any:
        return (answer if is_called_by_user() else usual)(*args, **kwargs)

    setattr(torch.cuda, name, either)


def _alias_tensors() -> None:
    is_cuda = torch._C.TensorBase.is_cuda

    def is_on_cuda(tensor: torch.Tensor) -> Any:
        if is_called_by_user():
            return tensor.device.type == STAND_IN
        return is_cuda.__get__(tensor)  # type: ignore[attr-defined]

    def cuda(
        tensor: torch.Tensor, device: Any = None, non_blocking: bool = False, **rest: Any
    ) -> Any:
        return tensor.to(_on_stand_in(device), non_blocking=non_blocking, **rest)

    torch.Tensor.is_cuda = property(is_on_cuda)  # type: ignore[assignment]
    torch.Tensor.cuda = cuda  # type: ignore[method-assign, assignment]


def _alias_device_type() -> None:
    # torch.device is a built-in type, whose attributes can be changed only in its own dict.
    [attributes] = gc.get_referents(vars(torch.device))
    usual, both = attributes["type"], _TypeOfStandIn(STAND_IN)

    def type_of(device: torch.device) -> str:
        name: str = usual.__get__(device)
        return both if name == STAND_IN and is_called_by_user() else name

    attributes["type"] = property(type_of)
    ctypes.pythonapi.PyType_Modified(ctypes.py_object(torch.device))


def alias_cuda(makes_tensors: bool) -> None:
    """`makes_tensors` says whether the stand-in's library takes the tensors that name "cuda"."""
    module = torch.get_device_module(STAND_IN)
    _alias_tensors()
    _alias_device_type()
    for name in ("is_available", "device_count", "current_device"):
        _answer_for_user(name, getattr(module, name))
    _answer_for_user("synchronize", lambda device=None: module.synchronize())
    if makes_tensors:
        torch.cuda._lazy_init = lambda: None
