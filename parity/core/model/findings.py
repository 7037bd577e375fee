"""The mismatches of one step. They are only ever added."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from parity.core.model.mismatch import Mismatch
from parity.core.model.notes import Note
from parity.core.model.result import Excuse


class Findings:
    """A mismatch stops counting when an excuse marks it, and then stays here under that name."""

    __slots__ = ("_entries",)

    def __init__(self, mismatches: Iterable[Mismatch] = ()) -> None:
        self._entries: list[tuple[Mismatch, Excuse | None]] = [(m, None) for m in mismatches]

    def __len__(self) -> int:
        return len(self._entries)

    @property
    def standing(self) -> tuple[Mismatch, ...]:
        return tuple(mismatch for mismatch, excuse in self._entries if excuse is None)

    @property
    def excused(self) -> tuple[tuple[Mismatch, Excuse], ...]:
        return tuple((mismatch, excuse) for mismatch, excuse in self._entries if excuse)

    def add(self, *mismatches: Mismatch) -> None:
        self._entries += [(mismatch, None) for mismatch in mismatches]

    def add_first(self, mismatch: Mismatch) -> None:
        """Adds a mismatch that explains the others, and so is to be reported ahead of them."""
        self._entries.insert(0, (mismatch, None))

    def excuse(self, name: Excuse, mismatches: Iterable[Mismatch]) -> None:
        """Marks those of the mismatches that still stand. Only parity/judge/ calls this."""
        marked = set(map(id, mismatches))
        self._entries = [
            (mismatch, name if excuse is None and id(mismatch) in marked else excuse)
            for mismatch, excuse in self._entries
        ]

    def describe(self, mismatch: Mismatch, *hints: Note, **fields: Any) -> None:
        """Says more about a mismatch, such as its size or its line. It counts as it did before."""
        described = replace(mismatch, hints=(*mismatch.hints, *hints), **fields)
        position = next(n for n, entry in enumerate(self._entries) if entry[0] is mismatch)
        self._entries[position] = described, self._entries[position][1]
