"""The excuse `uninitialised_memory`: for a bad input, a kernel may return what it never wrote."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from parity.core.model.observation import CONSTRUCTION
from parity.core.values.snapshot import Snapshot
from parity.core.values.tensors import is_inexact
from parity.judge.doubt import Doubts, Replay


@contextmanager
def _new_memory_marked(_: int) -> Iterator[None]:
    """With NaN, or with the largest integer."""
    was_on = torch.are_deterministic_algorithms_enabled()
    only_warned = torch.is_deterministic_algorithms_warn_only_enabled()
    torch.use_deterministic_algorithms(True, warn_only=True)
    try:
        yield
    finally:
        torch.use_deterministic_algorithms(was_on, warn_only=only_warned)


def _is_uninitialised(python: Any, cpp: Any, filled: Any) -> bool:
    if not isinstance(filled, Snapshot) or filled.header != python.header:
        return False
    now, before = filled.tensor(), python.tensor()
    if is_inexact(now.dtype) or now.dtype == torch.bool:
        return bool((now.isnan() & ~before.isnan()).any())
    is_marked = now == torch.iinfo(now.dtype).max
    # The first run may have found the mark too, in memory that an earlier check left behind.
    was_left = now.dtype == torch.int64 and is_marked[before != cpp.tensor()].all()
    return bool(was_left or (is_marked & (now != before)).any())


def excuse_uninitialised(doubts: Doubts, replay: Replay) -> None:
    indices = [
        index
        for index, outcome in doubts.items()
        if index != CONSTRUCTION and any(mismatch.path for mismatch in outcome.mismatches)
    ]
    if not indices:
        return
    for index, filled in replay(indices, _new_memory_marked):
        outcome = doubts[index]
        assert outcome.cpp
        sides = outcome.python, outcome.cpp, filled
        excused = [
            mismatch
            for mismatch in outcome.mismatches
            if mismatch.path and _is_uninitialised(*(side.at(mismatch.path) for side in sides))
        ]
        outcome.findings.excuse("uninitialised_memory", excused)
