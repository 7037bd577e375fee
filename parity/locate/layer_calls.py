"""Records the calls of a Python module's submodules, and which of their outputs feeds which."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from typing import Any

import torch
from torch import nn
from torch.overrides import TorchFunctionMode

from parity.values.seeding import generator_states
from parity.values.tensors import map_leaves, tensors_in

# Of their other arguments, these read only the shape, the dtype or the device.
_READS_FIRST_ONLY = {"type_as", "to", "expand_as", "view_as", "reshape_as"}
_NONE: tuple[None, frozenset[Output]] = (None, frozenset())


@dataclass(eq=False)
class LayerCall:
    name: str
    module: nn.Module
    parent: LayerCall | None
    args: tuple[Any, ...]
    kwargs: Mapping[str, Any]
    is_input_computed: bool  # by the parent's own code, rather than by another layer
    outputs: list[Output] = field(default_factory=list)
    finished: int = -1


@dataclass(eq=False)
class Output:
    call: LayerCall
    value: torch.Tensor  # a copy, since a later operation may work in place
    sources: frozenset[Output]  # the nearest outputs that it was computed from
    draws: frozenset[torch.Tensor]  # the random tensors that went into it, after those outputs


def _copied(value: Any) -> Any:
    return value.detach().clone() if isinstance(value, torch.Tensor) else value


class LayerCalls(TorchFunctionMode):
    def __init__(self, device: str) -> None:
        super().__init__()
        self.calls: list[LayerCall] = []  # as they began
        self.outputs: list[Output] = []  # as they were finished
        self._generator_states = partial(generator_states, device)
        self._open: list[LayerCall] = []
        # By id, with the tensor itself so that the id is not used again.
        self._sources: dict[int, tuple[torch.Tensor, frozenset[Output]]] = {}
        self._written: dict[int, tuple[torch.Tensor, frozenset[Output]]] = {}
        self._computed: set[int] = set()
        self._draws: dict[int, frozenset[torch.Tensor]] = {}
        self._is_paused = False
        self._finished = count()

    def _sources_of(self, values: Any) -> frozenset[Output]:
        found: set[Output] = set()
        for tensor in tensors_in(values):
            found |= (
                self._sources.get(id(tensor), _NONE)[1]
                | self._written.get(id(tensor._base), _NONE)[1]
            )
        return frozenset(found)

    def __torch_function__(
        self,
        func: Any,
        types: Any,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        if self._is_paused:
            return func(*args, **(kwargs or {}))
        before = self._generator_states()
        result = func(*args, **(kwargs or {}))
        name = getattr(func, "__name__", "")
        read = args[:1] if name in _READS_FIRST_ONLY else (args, kwargs)
        read = () if name.endswith("_like") or name.startswith("new_") else read
        sources = self._sources_of(read)
        draws = frozenset().union(*(self._draws.get(id(tensor), ()) for tensor in tensors_in(read)))
        if not all(map(torch.equal, before, self._generator_states())):
            draws |= {_copied(tensor) for tensor in tensors_in(result) if tensor.numel()}
        is_in_place = name == "__setitem__" or (name.endswith("_") and not name.endswith("__"))
        targets = list(tensors_in(args[:1])) if is_in_place else []
        for tensor in [*tensors_in(result), *targets]:
            self._sources[id(tensor)] = tensor, sources
            self._computed.add(id(tensor))
            self._draws[id(tensor)] = draws
        # A write through a view reaches the tensor that it views, and its other views.
        for base in (target._base for target in targets if target._base is not None):
            self._sources[id(base)] = self._written[id(base)] = (
                base,
                sources | self._sources_of(base),
            )
        return result

    @contextmanager
    def _paused(self) -> Iterator[None]:
        self._is_paused = True
        try:
            yield
        finally:
            self._is_paused = False

    def _begin(self, name: str, module: nn.Module, args: Any, kwargs: Any) -> None:
        with self._paused():
            is_computed = any(id(tensor) in self._computed for tensor in tensors_in(args[:1]))
            parent = self._open[-1] if self._open else None
            call = LayerCall(name, module, parent, map_leaves(args, _copied), kwargs, is_computed)
        self.calls.append(call)
        self._open.append(call)

    def _finish(self, _: nn.Module, __: Any, result: Any) -> None:
        call = self._open.pop()
        call.finished = next(self._finished)
        with self._paused():
            for tensor in tensors_in(result):
                if tensor.is_nested or tensor.layout != torch.strided or not tensor.numel():
                    continue
                output = Output(
                    call,
                    _copied(tensor),
                    self._sources_of(tensor),
                    self._draws.pop(id(tensor), frozenset()),
                )
                call.outputs.append(output)
                self.outputs.append(output)
                self._sources[id(tensor)] = tensor, frozenset([output])
                self._computed.discard(id(tensor))

    @contextmanager
    def watching(self, root: nn.Module) -> Iterator[None]:
        with ExitStack() as stack:
            for name, module in root.named_modules():
                if not isinstance(module, torch.jit.ScriptModule):  # which takes no hooks
                    begin = module.register_forward_pre_hook(
                        partial(self._begin, name), with_kwargs=True
                    )
                    stack.callback(begin.remove)
                    stack.callback(
                        module.register_forward_hook(self._finish, always_call=True).remove
                    )
            stack.callback(self._sources.clear)
            stack.callback(self._written.clear)
            with self:
                yield
