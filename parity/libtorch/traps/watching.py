"""Sees the calls of torch.nn that a port would have to make in C++."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache, wraps
from typing import Any
from unittest.mock import patch

from torch import nn
from torch.nn.modules import module as hooks
from torch.overrides import TorchFunctionMode

from parity.core.model.calls import Call
from parity.libtorch.surface.instances import options_of_instance
from parity.libtorch.surface.python_api import PythonApi, public_apis

_STACKS = nn.Transformer, nn.TransformerEncoder, nn.TransformerDecoder
_WRITTEN_OUT = (
    nn.Module,
    nn.Sequential,
    nn.ModuleList,
    nn.ModuleDict,
    nn.ParameterList,
    nn.ParameterDict,
)


@dataclass(frozen=True)
class ApiCall:
    layer: str
    api: PythonApi
    call: Call
    options: Mapping[str, Any] | None = None  # of a module
    training: bool = True


@cache
def _by_target() -> dict[int, PythonApi]:
    return {id(api.target): api for api in public_apis().values()}


def api_of(module: nn.Module) -> PythonApi | None:
    """Returns the API of a module.

    It is None if a port would write the module's `forward` out, as it would a subclass's or a
    container's.
    """
    api = next(filter(None, (_by_target().get(id(kind)) for kind in type(module).__mro__)), None)
    if not api or api.target in _WRITTEN_OUT:
        return None
    is_own = type(module).forward is not api.target.forward  # type: ignore[attr-defined]
    return None if is_own or _has_own_parts(module) else api


def _has_own_parts(module: nn.Module) -> bool:
    return isinstance(module, _STACKS) and not all(
        isinstance(part, nn.ModuleList) or api_of(part) for part in [*module.modules()][1:]
    )


class _ApiCallMode(TorchFunctionMode):
    def __init__(self, see: Callable[[ApiCall], None]) -> None:
        super().__init__()
        self._see = see
        self._names: dict[int, str] = {}
        self._layers: list[str] = []
        # What a module of torch.nn calls is libtorch's own affair, and what `see` calls is ours.
        self._is_muted = False

    @contextmanager
    def _muted(self) -> Iterator[None]:
        self._is_muted = True
        try:
            yield
        finally:
            self._is_muted = False

    def _name_of(self, module: nn.Module | None) -> str:
        return self._names.get(id(module), self._layers[-1] if self._layers else "")

    def enter(self, module: nn.Module, _: Any) -> None:
        if not self._layers:
            self._names = {id(part): name for name, part in module.named_modules()}
        self._layers.append(self._name_of(module))

    def leave(self, *_: Any) -> None:
        self._layers.pop()

    def forward_of(self, api: PythonApi) -> Callable[..., Any]:
        """Wraps `forward`, since a hook would miss `super().forward(x)` and `layer.forward(x)`."""
        forward = api.target.forward  # type: ignore[attr-defined]

        @wraps(forward)
        def watched(module: nn.Module, *args: Any, **kwargs: Any) -> Any:
            if self._is_muted or _has_own_parts(module):
                return forward(module, *args, **kwargs)
            with self._muted():
                result = forward(module, *args, **kwargs)
                options, call = options_of_instance(module, api), Call(args, kwargs)
                self._see(ApiCall(self._name_of(module), api, call, options, module.training))
            return result

        return watched

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if not self._is_muted and (api := _by_target().get(id(func))):
            with self._muted():
                self._see(ApiCall(self._name_of(None), api, Call(tuple(args), kwargs or {})))
        return result


@contextmanager
def watching(see: Callable[[ApiCall], None]) -> Iterator[None]:
    """Passes each call of torch.nn to `see`, once it has returned."""
    watcher = _ApiCallMode(see)
    # All are made first, or a class that inherits its `forward` would get another's wrapper.
    forwards = {
        api.target: watcher.forward_of(api)
        for api in _by_target().values()
        if api.is_module and api.target not in _WRITTEN_OUT
    }
    with ExitStack() as stack:
        for kind, forward in forwards.items():
            stack.enter_context(patch.object(kind, "forward", forward))
        stack.enter_context(hooks.register_module_forward_pre_hook(watcher.enter))
        stack.enter_context(hooks.register_module_forward_hook(watcher.leave, always_call=True))
        stack.enter_context(watcher)
        yield
