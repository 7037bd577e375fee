"""Says which items each side lacks, where two results have different lengths."""

from __future__ import annotations

from typing import Any

import numpy as np

from parity.core.model.mismatch import Unequal
from parity.core.model.notes import Hint, Note
from parity.core.model.observation import Outcome
from parity.core.values.snapshot import Array, Snapshot
from parity.core.values.tensors import leaves_in, map_leaves

_MOST_ITEMS, _SHOWN_ITEMS, _SHOWN_NUMBERS = 2000, 4, 6
_NEAR = 1e-3  # as a share of an item. It only pairs items for a hint, and excuses nothing.


def _flat(value: Any) -> Any:
    return value.elements().tolist() if isinstance(value, Snapshot) else value


def _rows(value: Any) -> list[Array] | None:
    """The numbers of each item, if it is a tensor or a list."""
    if isinstance(value, Snapshot) and value.shape and value.shape[0] <= _MOST_ITEMS:
        return list(value.elements().reshape(value.shape[0], -1)) if value.nbytes else []
    if isinstance(value, list) and len(value) <= _MOST_ITEMS:
        items = (leaves_in(map_leaves(item, _flat), int | float) for item in value)  # type: ignore[arg-type]
        return [np.array(list(numbers)) for numbers in items]
    return None


def _unpaired(ours: list[Array], theirs: list[Array]) -> tuple[list[int], list[int]]:
    ours_table, theirs_table = np.array(ours), np.array(theirs)
    share = 0 if ours_table.dtype.kind in "biu" else _NEAR
    is_left, only_ours = np.ones(len(theirs), bool), []
    for place, row in enumerate(ours_table):
        near = np.isclose(theirs_table.reshape(-1, len(row)), row, share, 0, equal_nan=True)
        if len(partners := np.flatnonzero(near.all(1) & is_left)):
            is_left[partners[0]] = False
        else:
            only_ours.append(place)
    return only_ours, np.flatnonzero(is_left).tolist()


def _shown(row: Array) -> str:
    numbers = [f"{n:.5g}" if isinstance(n, float) else str(n) for n in row.tolist()]
    text = ", ".join(numbers[:_SHOWN_NUMBERS]) + (", ..." if len(row) > _SHOWN_NUMBERS else "")
    return text if len(row) == 1 else f"({text})"


def _hints(python: Any, cpp: Any) -> list[Note]:
    ours, theirs = _rows(python), _rows(cpp)
    if ours is None or theirs is None or len(ours) == len(theirs):
        return []
    if len(widths := {len(row) for row in (*ours, *theirs)}) != 1 or widths == {0}:
        return []
    only_ours, only_theirs = _unpaired(ours, theirs)
    if ours and theirs and len(only_ours) == len(ours):  # they have nothing in common
        return []
    sides = ("C++", "Python", ours, only_ours), ("Python", "C++", theirs, only_theirs)
    return [
        Hint.LACKS_ITEMS(
            side=side,
            other=other,
            count=len(places),
            items=", ".join(f"[{n}] = {_shown(rows[n])}" for n in places[:_SHOWN_ITEMS]),
        )
        for side, other, rows, places in sides
        if places
    ]


def hint_at_lacking_items(outcome: Outcome) -> None:
    for mismatch in outcome.mismatches:
        fact = mismatch.fact
        if isinstance(fact, Unequal) and (hints := _hints(fact.python, fact.cpp)):
            outcome.findings.describe(mismatch, *hints)
