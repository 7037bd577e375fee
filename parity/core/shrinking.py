"""Makes a failing input smaller, by keeping each edit after which it still fails."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import islice
from typing import Generic, TypeVar

T = TypeVar("T")


@dataclass(frozen=True)
class ShrinkPass(Generic[T]):
    """One kind of edit. Both limits count the tries of the earlier passes too."""

    # Each edit is a function, so that one which is passed over costs nothing.
    edits_of: Callable[[T], Iterable[Callable[[], T]]]
    most_tries: float = math.inf
    # Until then a success starts the edits again. Afterwards, those that failed are passed over.
    restarts_until: float = 0


def shrink(value: T, passes: Iterable[ShrinkPass[T]], still_fails: Callable[[T], bool]) -> T:
    """Runs the passes in order, and returns the last value for which `still_fails` held."""
    tries = 0
    for each in passes:
        edits, position = iter(each.edits_of(value)), 0
        while tries < each.most_tries and (edit := next(edits, None)):
            tries += 1
            smaller = _attempt(edit)
            if smaller is None or not still_fails(smaller):
                position += 1
                continue
            value = smaller
            if tries < each.restarts_until:
                position = 0
            edits = islice(each.edits_of(value), position, None)
    return value


def _attempt(edit: Callable[[], T]) -> T | None:
    try:
        return edit()
    except (IndexError, RuntimeError):  # torch refuses it for this shape or dtype
        return None
