"""Excuses an integer that rounding has pushed over a boundary, where a port may have done so."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import tee
from typing import Any

import numpy as np
import torch

from parity.core.model.mismatch import Mismatch
from parity.core.model.observation import Observation, Outcome
from parity.core.model.precision import Precision
from parity.core.values.snapshot import Array, Snapshot
from parity.judge.compare import has_floats
from parity.judge.doubt import Doubts, Replay
from parity.judge.noise import ROUNDS, Noise
from parity.judge.random_rounding import Arithmetic

_MOST_MOVED = 0.01  # as a share of the elements


def runs_near_boundaries(
    replay: Replay, index: int, declared: Precision | None
) -> Iterator[Observation]:
    """Yields the runs of every round, since one pushes an integer over only by chance."""
    noise = Noise(replay)
    for round_ in ROUNDS:
        for _, steps in noise.runs(
            [index], round_, Arithmetic(declared, torch.float64), backward=False
        ):
            yield from (seen for _, seen in steps)


def _integers(value: Any) -> Array | None:
    if isinstance(value, Snapshot):
        return None if has_floats(value) else value.elements().reshape(value.shape)
    return np.array(value) if isinstance(value, int) and abs(value) < 1 << 63 else None


def is_reached(python: Any, cpp: Any, runs: Iterable[Any]) -> bool:
    """Tells whether Python, under random rounding, gives each integer that C++ has in its place."""
    ours, theirs = _integers(python), _integers(cpp)
    if ours is None or theirs is None or (ours.shape, ours.dtype) != (theirs.shape, theirs.dtype):
        return False
    unreached = ours != theirs
    for run in map(_integers, runs):
        if run is not None and run.shape == ours.shape:
            unreached = unreached & (run != theirs)
            if not unreached.any():
                return True
    return False


def may_be_rounded(outcome: Outcome, mismatch: Mismatch, declared: Precision | None) -> bool:
    """In the original's own precision, rounding moves a few of many integers by one."""
    if not (mismatch.path and outcome.cpp):
        return False
    ours, theirs = (_integers(side.at(mismatch.path)) for side in (outcome.python, outcome.cpp))
    if ours is None or theirs is None:
        return False
    apart = abs(ours.astype(np.float64) - theirs)
    return bool(declared or (apart.max() <= 1 and np.mean(ours != theirs) <= _MOST_MOVED))


def excuse_rounded_integers(doubts: Doubts, replay: Replay, declared: Precision | None) -> None:
    for index, outcome in doubts.items():
        found = [each for each in outcome.mismatches if may_be_rounded(outcome, each, declared)]
        shared = tee(runs_near_boundaries(replay, index, declared), len(found))
        for mismatch, runs in zip(found, shared, strict=True):
            assert outcome.cpp
            python, cpp = outcome.python.at(mismatch.path), outcome.cpp.at(mismatch.path)
            if is_reached(python, cpp, (seen.at(mismatch.path) for seen in runs)):
                outcome.findings.excuse("rounding", [mismatch])
