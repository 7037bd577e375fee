"""What is known of cases before they are loaded."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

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
    devices: tuple[str, ...] = ()  # the types that it is limited to
    xfail: str | None = None
    # For a self-check's wrong twin: the aspects in which it must be caught.
    planted: frozenset[str] = frozenset()


class Declarations:
    """What pytest collects from the top level of a test module."""

    def __init__(self, declarations: Iterable[Declaration] = ()) -> None:
        self._declarations = list(declarations)

    def __iter__(self) -> Iterator[Declaration]:
        return iter(self._declarations)
