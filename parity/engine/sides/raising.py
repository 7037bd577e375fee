"""Finds out who has raised an exception in a port that Python calls."""

from __future__ import annotations

import dis
import traceback
from subprocess import TimeoutExpired
from types import TracebackType
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from parity.core.model.observation import BY_TORCH
from parity.core.values.tensors import tensors_in
from parity.judge.operators import Watcher

_TORCH = f"{torch.__path__[0]}/"


def _tracebacks(error: BaseException) -> list[TracebackType]:
    entries, entry = [], error.__traceback__
    while entry:
        entries.append(entry)
        entry = entry.tb_next
    return entries


def raised_in(error: BaseException) -> str:
    """The file whose `raise`, `assert` or `torch._check` it comes from, or `BY_TORCH`."""
    entries = _tracebacks(error)
    if isinstance(error, TimeoutExpired):
        return BY_TORCH
    last = entries[-1]
    if dis.opname[last.tb_frame.f_code.co_code[last.tb_lasti]] != "RAISE_VARARGS":
        return BY_TORCH
    for frame, _ in reversed(list(traceback.walk_tb(entries[0]))):
        code = frame.f_code
        if not code.co_filename.startswith(_TORCH):
            return code.co_filename
        if not code.co_name.startswith(("_check", "_assert")):
            break
    return BY_TORCH


class _Operators(Watcher):
    """Sees those inside a user's operator too."""

    has_raised = False

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func.namespace != "aten":
            return self._inside(func, args, kwargs or {})
        try:
            return func(*args, **(kwargs or {}))
        except Exception:
            self.has_raised = True
            raise

    def _inside(self, func: Any, args: Any, kwargs: Any) -> Any:
        first = next(tensors_in((args, kwargs)), None)
        if first is None:
            return func(*args, **kwargs)
        below = torch._C._dispatch_keyset_full_after(torch._C.DispatchKey.Python)
        with self:
            return func.redispatch(torch._C._dispatch_keys(first) & below, *args, **kwargs)


class _Functions(TorchFunctionMode):
    """Sees the errors that torch raises before it reaches an operator."""

    has_raised = False

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        try:
            return func(*args, **(kwargs or {}))
        except Exception:
            is_operator = isinstance(func, torch._ops.OpOverload | torch._ops.OpOverloadPacket)
            self.has_raised |= not is_operator or str(func).startswith("aten.")
            raise


class TorchErrors:
    """A `with` block that notes whether one of torch's own functions raises inside it.

    The check of an extension raises from C++, as they do, and so the traceback cannot tell.
    """

    def __init__(self) -> None:
        self._modes = _Functions(), _Operators()

    def __enter__(self) -> None:
        for mode in self._modes:
            mode.__enter__()

    def __exit__(self, *error: Any) -> None:
        for mode in reversed(self._modes):
            mode.__exit__(*error)

    @property
    def were_seen(self) -> bool:
        return any(mode.has_raised for mode in self._modes)
