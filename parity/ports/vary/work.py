"""Watches an original, whose work on another input may be boundless or undefined."""

from __future__ import annotations

import math
import sys
import sysconfig
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from pathlib import Path
from types import FrameType
from typing import Any

import torch

from parity.core.model.observation import CONSTRUCTION
from parity.core.values.tensors import is_inexact, tensors_in
from parity.judge.operators import Watcher

_OF_ANY_OPERATOR = 500  # elements that take as long
_OF_A_LINE = 4  # of the user's own Python


@cache
def is_users_file(file: str) -> bool:
    installed = [sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")]
    others = [*map(Path, installed), Path(torch.__file__).parent, Path(__file__).parents[2]]
    return not (file.startswith("<frozen") or any(map(Path(file).is_relative_to, others)))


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
    """In elements that its operators make, and in lines of Python. Past `most`, it raises."""

    def __init__(self, most: float = math.inf) -> None:
        super().__init__()
        self.done, self._most = 0, most
        self.is_undefined = False

    def __enter__(self) -> Work:
        super().__enter__()
        self._earlier_tracer = sys.gettrace()
        sys.settrace(self._on_call)
        return self

    def __exit__(self, *error: Any) -> None:
        sys.settrace(self._earlier_tracer)
        super().__exit__(*error)

    def around(self, index: int) -> AbstractContextManager[Any]:
        return nullcontext() if index == CONSTRUCTION else self

    def _on_call(self, frame: FrameType, *_: Any) -> Any:
        return self._on_line if is_users_file(frame.f_code.co_filename) else None

    def _on_line(self, *_: Any) -> Any:
        self.done += _OF_A_LINE
        if self.is_too_much:
            raise RuntimeError("too much work")
        return self._on_line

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
