"""Sees the calls of torch.nn that a port would have to make in C++."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any

from torch import nn
from torch.nn.modules import module as hooks
from torch.overrides import TorchFunctionMode

from parity.model.calls import Call
from parity.surface.instances import options_of_instance
from parity.surface.python_api import PythonApi, public_apis

_STACKS = nn.Transformer, nn.TransformerEncoder, nn.TransformerDecoder


@dataclass(frozen=True)
class Seen:
    layer: str
    api: PythonApi
    call: Call
    options: Mapping[str, Any] | None = None  # of a module
    training: bool = True


@cache
def _by_target() -> dict[int, PythonApi]:
    return {id(api.target): api for api in public_apis().values()}


def api_of(module: nn.Module) -> PythonApi | None:
    """None if a port would write its `forward` out, as it would a subclass's or a container's."""
    api = next(filter(None, (_by_target().get(id(kind)) for kind in type(module).__mro__)), None)
    if not api or api.target in (nn.Module, nn.Sequential):
        return None
    is_own = type(module).forward is not api.target.forward  # type: ignore[attr-defined]
    has_own_parts = isinstance(module, _STACKS) and not all(
        isinstance(part, nn.ModuleList) or api_of(part) for part in [*module.modules()][1:]
    )
    return None if is_own or has_own_parts else api


class _Watcher(TorchFunctionMode):
    def __init__(self, see: Callable[[Seen], None]) -> None:
        super().__init__()
        self._see = see
        self._names: dict[int, str] = {}
        self._running: list[tuple[str, PythonApi | None]] = []
        self._is_seeing = False

    def _report(self, api: PythonApi, layer: str, call: Call, module: nn.Module | None) -> None:
        # What a module of torch.nn calls is libtorch's own affair.
        if self._is_seeing or any(outer for _, outer in self._running):
            return
        self._is_seeing = True
        try:
            options = None if module is None else options_of_instance(module, api)
            self._see(Seen(layer, api, call, options, module is None or module.training))
        finally:
            self._is_seeing = False

    def enter(self, module: nn.Module, _: Any) -> None:
        if not self._running:
            self._names = {id(part): name for name, part in module.named_modules()}
        self._running.append((self._names.get(id(module), self._layer), api_of(module)))

    def leave(self, module: nn.Module, args: Any, *rest: Any) -> None:
        """After a failed call, torch passes no keywords."""
        layer, api = self._running.pop()
        if api and len(rest) == 2:
            self._report(api, layer, Call(args, rest[0]), module)

    @property
    def _layer(self) -> str:
        return self._running[-1][0] if self._running else ""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if api := _by_target().get(id(func)):
            self._report(api, self._layer, Call(tuple(args), kwargs or {}), None)
        return result


@contextmanager
def watching(see: Callable[[Seen], None]) -> Iterator[None]:
    """`see` gets each call once it has returned."""
    watcher = _Watcher(see)
    with (
        hooks.register_module_forward_pre_hook(watcher.enter),
        hooks.register_module_forward_hook(
            watcher.leave, with_kwargs=True, always_call=True
        ) as last,
        watcher,
    ):
        try:
            yield
        finally:
            # Its handle forgets this, and torch would go on taking the slow path of every call.
            hooks._global_forward_hooks_with_kwargs.pop(last.id, None)
