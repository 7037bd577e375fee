"""What is known of cases before they are loaded, and the ledger that keeps them from vanishing."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:  # every run of pytest imports this file
    from parity.core.model.case import Case, Source


@dataclass(frozen=True)
class Declaration:
    """What is known of a case at collection. Loading it may be slow, and may fail."""

    name: str
    api: str
    file: Path
    line: int
    load: Callable[[], Case]
    source: Source = "user"
    is_dict: bool = False
    runs_only_torch: bool = False  # of a dict: its Python side has no code of the user's
    devices: tuple[str, ...] = ()  # the types that it is limited to
    xfail: str | None = None
    # For a self-check's wrong twin: the aspects in which it must be caught.
    planted: frozenset[str] = frozenset()


@dataclass(frozen=True, eq=False)
class Origin:
    """The code that was running when a case was declared."""

    declared: Declaration
    suite: Declarations
    # The globals of the modules that were being imported, innermost first.
    modules: tuple[dict[str, Any], ...]
    # The qualified name of the class whose body was running in the first of them, if any.
    class_name: str

    @property
    def file(self) -> Path:
        """The module that was being imported, or else the file that holds the declaration."""
        imported = self.modules[0].get("__file__") if self.modules else None
        return Path(imported) if imported else self.declared.file

    @classmethod
    def here(cls, declared: Declaration, suite: Declarations) -> Origin:
        modules: list[dict[str, Any]] = []
        class_name, frame = "", inspect.currentframe()
        while frame:
            if frame.f_code.co_name == "<module>":
                if frame.f_globals.get("__name__") != "__main__":  # which is pytest itself
                    modules.append(frame.f_globals)
            elif not (modules or class_name or frame.f_code.co_flags & inspect.CO_OPTIMIZED):
                class_name = frame.f_locals.get("__qualname__", "")
            frame = frame.f_back
        return cls(declared, suite, tuple(modules), class_name)


class Ledger:
    """Holds each declared case, bound to a name or not, until someone iterates over its suite."""

    def __init__(self) -> None:
        self._origins: dict[int, Origin] = {}
        self._news: dict[int, Origin] = {}

    def __iter__(self) -> Iterator[Origin]:
        return iter(list(self._origins.values()))

    def add(self, origin: Origin) -> None:
        self._origins[id(origin.declared)] = self._news[id(origin.declared)] = origin

    def remove(self, declared: Declaration) -> None:
        self._origins.pop(id(declared), None)
        self._news.pop(id(declared), None)

    def take_news(self) -> list[Origin]:
        """Returns the cases that were added since the last call."""
        news, self._news = list(self._news.values()), {}
        return news


ledger = Ledger()


class Declarations:
    """Cases for pytest to collect. Whoever iterates over them takes on running them."""

    def __init__(self, declarations: Iterable[Declaration] = ()) -> None:
        self._declarations = list(declarations)

    def __iter__(self) -> Iterator[Declaration]:
        for declared in self._declarations:
            ledger.remove(declared)
        return iter(self._declarations)

    def _keep(self, declared: Declaration) -> None:
        self._declarations.append(declared)
        ledger.add(Origin.here(declared, self))


def cases_of(suite: Declarations) -> list[Declaration]:
    """Returns the cases and leaves them in the ledger, where another test module may look."""
    return list(suite._declarations)
