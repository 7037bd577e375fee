"""Watches an original, whose work on another input may be boundless or undefined."""

from __future__ import annotations

import math
from typing import Any

import torch

from parity.core.values.tensors import is_inexact, tensors_in
from parity.judge.operators import Watcher

_OF_ANY_OPERATOR = 500  # elements that take as long


def _is_undefined_cast(func: Any, args: Any, result: Any) -> bool:
    """Of a NaN, or of a float that the integer type cannot hold."""
    if func not in (torch.ops.aten._to_copy.default, torch.ops.aten.copy_.default):
        return False
    source = args[func is torch.ops.aten.copy_.default]
    is_narrowed = not (is_inexact(result.dtype) or result.dtype == torch.bool)
    if not (is_narrowed and torch.is_tensor(source) and source.is_floating_point()):
        return False
    limits, whole = torch.iinfo(result.dtype), source.trunc()
    return not bool(((whole >= float(limits.min)) & (whole <= float(limits.max))).all())


class Work(Watcher):
    """In elements that its operators make. Past `most`, each of them raises."""

    def __init__(self, most: float = math.inf) -> None:
        super().__init__()
        self.done, self._most = 0, most
        self.is_undefined = False

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if self.done > self._most:
            raise RuntimeError("too much work")
        result = func(*args, **(kwargs or {}))
        self.is_undefined |= _is_undefined_cast(func, args, result)
        made = () if func.is_view else tensors_in(result)
        self.done += _OF_ANY_OPERATOR + sum(tensor.numel() for tensor in made)
        return result

    @property
    def is_too_much(self) -> bool:
        return self.done > self._most
