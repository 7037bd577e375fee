"""Watches which of its arguments an original reads, and which it writes."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from parity.core.model.buffers import Uses
from parity.core.model.case import Step
from parity.core.model.mismatch import Path
from parity.core.values.tensors import is_numeric_array, tensors_in
from parity.engine.sides.parameters import unread_parameters
from parity.judge.operators import Watcher, operator

_TAKES_THE_FORM = re.compile(r"\w+_like|new_(empty|zeros|ones|full).*|sym_.*|is_same_size")
_OVERWRITES = {"copy", "fill", "zero", "uniform", "normal", "random"}
# These hand a tensor's memory to code that runs no operator.
_ESCAPES = re.compile(
    r"tolist|numpy|data_ptr|(untyped_)?storage|apply_|map2?_"
    r"|__(array|dlpack|repr|format|reduce_ex|deepcopy)__"
)


def _memory_of(tensor: Tensor) -> int | None:
    """Identifies what a tensor shares with its views."""
    if type(tensor) not in (Tensor, torch.nn.Parameter) or tensor.layout != torch.strided:
        return None
    with torch._C.DisableTorchFunction():
        return int(tensor.untyped_storage()._cdata)


class _Accesses:
    """The reads and writes of some tensors. One that is overwritten whole is read no more."""

    def __init__(self, tensors: Mapping[int, Tensor]) -> None:
        self._sizes = {_memory_of(tensor): tensor.numel() for tensor in tensors.values()}
        self.read: set[int | None] = set()
        self.written: set[int | None] = set()
        self._replaced: set[int | None] = set()

    def is_among(self, value: Any) -> bool:
        return any(_memory_of(tensor) in self._sizes for tensor in tensors_in(value))

    def note_read(self, value: Any) -> None:
        memories = set(map(_memory_of, tensors_in(value)))
        self.read |= (memories & self._sizes.keys()) - self._replaced

    def note_write(self, value: Any) -> None:
        for tensor in tensors_in(value):
            if (memory := _memory_of(tensor)) in self._sizes:
                self.written.add(memory)
                if tensor.numel() == self._sizes[memory]:
                    self._replaced.add(memory)


class _Operators(Watcher):
    supports_higher_order_operators = True

    def __init__(self, accesses: _Accesses) -> None:
        super().__init__()
        self._accesses = accesses

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if isinstance(func, torch._ops.HigherOrderOperator):
            self._accesses.note_read((args, kwargs))
        elif self._accesses.is_among((args, kwargs)):
            self._note(func, args, kwargs)
        return func(*args, **kwargs)

    def _note(self, func: Any, args: Any, kwargs: Any) -> None:
        known = operator(func)
        is_aten = func.namespace == "aten"
        is_view = func.is_view or torch.Tag.inplace_view in func.tags
        if not (is_aten and (is_view or _TAKES_THE_FORM.fullmatch(known.name))):
            parameters = func._schema.arguments
            given = dict(zip((each.name for each in parameters), args, strict=False)) | kwargs
            written = {name: given.get(name) for _, name in known.written}
            only_written = {each.name for each in parameters if each.is_out}
            if is_aten and known.name in _OVERWRITES:
                only_written.update(written)
            self._accesses.note_read([given[name] for name in given.keys() - only_written])
            self._accesses.note_write(written)


class _Escapes(TorchFunctionMode):
    def __init__(self, accesses: _Accesses) -> None:
        super().__init__()
        self._accesses = accesses

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if _ESCAPES.fullmatch(getattr(func, "__name__", "")):
            self._accesses.note_read(args)
        return func(*args, **(kwargs or {}))


def _parts(result: Any) -> dict[Path, Any]:
    if isinstance(result, tuple | list | dict):
        items = result.items() if isinstance(result, dict) else enumerate(result)
        return {(key,): item for key, item in items}
    return {(): result}


def _is_all_of(result: Any, buffer: Any) -> bool:
    if isinstance(result, Tensor) and isinstance(buffer, Tensor):
        is_whole = result.numel() == buffer.numel() and result.is_contiguous()
        return result is buffer or (is_whole and _memory_of(result) == _memory_of(buffer))
    return result is buffer and is_numeric_array(result)


class UseWatcher:
    """Watches one call. `own` is the step with the original's own copy of each argument."""

    def __init__(self, step: Step, own: Step, function: Any) -> None:
        named, self._names = own.named_arguments(), step.cpp_names
        self._given = {n: named[name] for n, name in enumerate(self._names) if name in named}
        self._tensors = {n: value for n, value in self._given.items() if torch.is_tensor(value)}
        self._accesses, self._function = _Accesses(self._tensors), function

    @contextmanager
    def watching(self, surrounding: AbstractContextManager[Any]) -> Iterator[None]:
        """Enters `surrounding` too, so that the operators which it adds are not watched."""
        with _Escapes(self._accesses), surrounding, _Operators(self._accesses):
            yield

    def uses(self, result: Any) -> Uses:
        accesses = self._accesses
        # An original that shows no access may be an extension that works on the memory itself.
        is_seen = bool(accesses.read or accesses.written)
        memories = {position: _memory_of(tensor) for position, tensor in self._tensors.items()}
        accesses.note_read([t for t in tensors_in(result) if _memory_of(t) not in accesses.written])
        unused = unread_parameters(self._function)

        def is_unread(position: int) -> bool:
            if position in memories and memories[position] in accesses.read:
                return False
            return (is_seen and position in memories) or self._names[position] in unused

        returned = {
            path: position
            for path, part in _parts(result).items()
            for position, buffer in reversed(self._given.items())
            if _is_all_of(part, buffer)
        }
        written = {position for position in memories if memories[position] in accesses.written}
        return Uses(set(filter(is_unread, self._given)), written, returned)
