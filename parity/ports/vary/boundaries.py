"""Tells an integer that rounding has pushed over a boundary from one that is wrong."""

from __future__ import annotations

from collections.abc import Iterable

from parity.core.values.snapshot import Snapshot

RUNS = 24  # since one run pushes such an integer over only by chance


def is_reached_by_rounding(python: Snapshot, cpp: object, runs: Iterable[object]) -> bool:
    """Whether Python, under random rounding, gives each element that C++ gives in its place."""
    if not (isinstance(cpp, Snapshot) and cpp.header == python.header):
        return False
    theirs = cpp.elements()
    unreached = python.elements() != theirs
    for run in runs:
        if isinstance(run, Snapshot) and run.header == python.header:
            unreached &= run.elements() != theirs
            if not unreached.any():
                return True
    return False
