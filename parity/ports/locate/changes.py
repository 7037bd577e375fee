"""A change to Python at one site, on its tape or in a real run."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from torch.overrides import TorchFunctionMode

from parity.ports.locate.sites import LayerCall, Layers, Site, name_of, site_of
from parity.ports.locate.tape import Operation

# The function, as `call(args, kwargs)`.
TorchCall = Callable[[Sequence[Any], Mapping[str, Any]], Any]
Rewrite = Callable[[TorchCall, Sequence[Any], Mapping[str, Any]], Any]
Scope = tuple[str, int]  # a submodule, and which of its calls


def scope_of(layer: LayerCall | None) -> Scope:
    return (layer.name, layer.repeat) if layer else ("", 0)


@dataclass(frozen=True)
class Change:
    text: str  # what C++ does, as a sentence
    sites: tuple[Site, ...]
    rewrite: Rewrite
    only_in: frozenset[Scope] | None = None
    is_for_one_value: bool = False  # of an option, which may be a size

    def applies(self, site: Site, layer: LayerCall | None) -> bool:
        return site in self.sites and (self.only_in is None or scope_of(layer) in self.only_in)


@dataclass(frozen=True)
class Changed:
    """Applies some changes. It serves as a tape's `Caller`, and as a trial's `altered`."""

    changes: tuple[Change, ...] = ()

    def run(self, site: Site, layer: LayerCall | None, call: TorchCall, *given: Any) -> Any:
        for change in self.changes:
            if change.applies(site, layer):
                call = _rewritten(change.rewrite, call)
        return call(*given)

    def caller(self, operation: Operation, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        return self.run(operation.site, operation.layer, operation.call, args, kwargs)

    def reaches(self, operation: Operation | None) -> bool:
        changes = self.changes
        return bool(operation and any(c.applies(operation.site, operation.layer) for c in changes))

    @contextmanager
    def __call__(self, subject: Any) -> Iterator[None]:
        layers = Layers(subject)
        with layers.watching(), _Changing(self, layers):
            yield


def _rewritten(rewrite: Rewrite, call: TorchCall) -> TorchCall:
    return lambda args, kwargs: rewrite(call, args, kwargs)


class _Changing(TorchFunctionMode):
    def __init__(self, changed: Changed, layers: Layers) -> None:
        super().__init__()
        self._changed, self._layers = changed, layers
        self._names = {site.name for change in changed.changes for site in change.sites}

    def __torch_function__(
        self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        if name_of(func) not in self._names:
            return func(*args, **(kwargs or {}))
        site, layer = site_of(func), self._layers.current
        return self._changed.run(site, layer, lambda a, k: func(*a, **k), args, kwargs or {})
