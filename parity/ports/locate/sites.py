"""Knows, at each call of a torch function, which line makes it and inside which submodule."""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from types import FrameType
from typing import Any

import torch
from torch import nn
from torch.nn.modules import module as hooks

from parity.engine.sides.giving import modules_in

_OURS, _TORCH = (f"{Path(file).parents[up]}/" for file, up in ((__file__, 2), (torch.__file__, 0)))
_TORCHS_LAYERS = f"{_TORCH}nn/modules/"
_OPERATORS = {"truediv": "div", "rdiv": "rdiv", "rtruediv": "rdiv", "radd": "add", "rmul": "mul"}


def name_of(func: Any) -> str:
    """Names a function, alike for `a + b`, `a += b`, `a.add_(b)` and `torch.add(a, b)`."""
    name: str = getattr(func, "__name__", "")
    if name == "__get__":  # of a property, such as `T`
        return str(getattr(func.__self__, "__name__", name))
    if name.startswith("__i") and name != "__invert__":
        name = name[3:]
    return _OPERATORS.get(name.strip("_"), name.strip("_"))


@dataclass(frozen=True)
class Site:
    """One call in the source. All the layers of a class share it."""

    name: str
    places: tuple[tuple[str, int, int], ...]  # of each frame up to the user's: file, line, offset

    @property
    def line(self) -> str:
        """Gives `file:line` in the user's own code if there is any, and else in torch's layer."""
        layers = [place for place in self.places if place[0].startswith(_TORCHS_LAYERS)]
        own = [place for place in self.places if not place[0].startswith(_TORCH)]
        return next((f"{file}:{line}" for file, line, _ in own + layers), "")


@dataclass(eq=False)
class LayerCall:
    name: str
    type: str
    parent: LayerCall | None
    repeat: int  # how often this module has been called before, in this step
    finished: int = -1
    outputs: list[Any] = field(default_factory=list)

    def lineage(self) -> list[LayerCall]:
        """Lists the calls from the outermost to this one."""
        return [*self.parent.lineage(), self] if self.parent else [self]


def site_of(func: Any) -> Site:
    places = []
    frame: FrameType | None = sys._getframe(1)
    while frame and frame.f_code.co_name != "_run":  # of the Python side, which calls the original
        if not (file := frame.f_code.co_filename).startswith(_OURS):
            if not file.endswith(("overrides.py", "/module.py")) or not file.startswith(_TORCH):
                places.append((file, frame.f_lineno, frame.f_lasti))
            if not file.startswith(_TORCH):
                break
        frame = frame.f_back
    return Site(name_of(func), tuple(places))


class Layers:
    """Records the calls of submodules in one step. A subclass may look at what each returns."""

    def __init__(self, subject: Any) -> None:
        self.calls: list[LayerCall] = []
        self.current: LayerCall | None = None
        self._names: dict[nn.Module, str] = {}
        self._repeats: Counter[nn.Module] = Counter()
        self._finished = 0
        self._unnamed = 0  # calls under way of modules that are no part of their caller
        for prefix, module in modules_in(subject).items():
            self._learn(module, prefix)

    def _learn(self, root: nn.Module, prefix: str) -> None:
        for name, module in root.named_modules(prefix=prefix):
            self._names.setdefault(module, name)

    def _begin(self, module: nn.Module, _: Any) -> None:
        if self._unnamed or (module not in self._names and self.current):
            self._unnamed += 1
            return
        if module not in self._names:  # one that a function uses
            self._learn(module, "")
        name, kind = self._names[module], type(module).__name__
        self.current = LayerCall(name, kind, self.current, self._repeats[module])
        self._repeats[module] += 1
        self.calls.append(self.current)

    def _finish(self, _: nn.Module, __: Any, result: Any) -> None:
        if self._unnamed:
            self._unnamed -= 1
        elif call := self.current:
            call.finished, call.outputs = self._finished, self.outputs_in(result)
            self._finished, self.current = self._finished + 1, call.parent

    def outputs_in(self, result: Any) -> list[Any]:
        return []

    @contextmanager
    def watching(self) -> Iterator[None]:
        with (
            hooks.register_module_forward_pre_hook(self._begin),
            hooks.register_module_forward_hook(self._finish, always_call=True),
        ):
            yield
