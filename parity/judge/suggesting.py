"""Says how near a port is that is only a little over its budget, and which precision it has."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import torch

from parity.core.model.case import Case
from parity.core.model.mismatch import Mismatch
from parity.core.model.notes import Hint, Note
from parity.core.model.observation import Outcome
from parity.core.model.precision import INT8, Precision, coarser, of_dtype, of_error
from parity.core.values.snapshot import Array, Snapshot, dtype_name
from parity.judge.budget import WIDEST_BUDGET
from parity.judge.compare import errors_between, widened
from parity.judge.doubt import Doubts, Replay
from parity.judge.dtypes import dtypes_of
from parity.judge.rounding import hidden_under

_LADDER = (
    *map(of_error, (1e-12, 1e-11, 1e-10, 1e-9, 1e-8)),
    of_dtype(torch.float32),
    *map(of_error, (1e-6, 1e-5, 1e-4)),
    of_dtype(torch.float16),
    of_error(1e-3),
    of_dtype(torch.bfloat16),
    INT8,
    of_error(1e-2),
)
# A port is plainly wrong if it is off by this share of the largest value, or if this share of its
# elements is off by half.
_NEAR = 0.05
_MOST_TRIED, _FEW_BUDGETS = 3, 10
_LARGEST_VALUE = 1 << 26  # bytes


def _elements(value: Any) -> Array:
    return widened(value.elements() if isinstance(value, Snapshot) else np.array(value, ndmin=1))


@np.errstate(all="ignore")
def _nearness(python: Any, cpp: Any, dtype: torch.dtype) -> Note | None:
    if isinstance(python, Snapshot) and python.nbytes > _LARGEST_VALUE:
        return None
    ours = _elements(python)
    errors, sizes = errors_between(ours, _elements(cpp)), np.nan_to_num(abs(ours), posinf=0)
    if not 0 < errors.max() <= _NEAR * sizes.max():
        return None
    errors, sizes, info = errors[sizes > 0], sizes[sizes > 0], torch.finfo(dtype)
    if np.count_nonzero(errors > sizes / 2) > _NEAR * len(sizes):
        return None
    steps = info.eps * 2 ** np.floor(np.log2(np.maximum(sizes, info.tiny)))
    relative, ulps = float((errors / sizes).max()), float((errors / steps).max())
    return Hint.NEAR(relative=relative, ulps=ulps, dtype=dtype_name(dtype)) if ulps else None


def _candidates(
    case: Case, found: Sequence[Mismatch], dtypes: Iterable[torch.dtype]
) -> list[Precision]:
    """The budget grows about as the error of an operator does, so finer ones would fail."""
    least = 0.0
    for each, dtype in zip(found, dtypes, strict=True):
        own = coarser(dtype, case.checks.precision)
        least = max(least, own.eps * own.width * max(1, (each.budgets or 0) / 4))
    return [each for each in _LADDER if each.eps * each.width > least]


def _passing(
    case: Case, outcome: Outcome, candidates: list[Precision], replay: Replay
) -> Precision | None:
    for precision in candidates[:_MOST_TRIED]:
        if (hidden := hidden_under(case, outcome, replay, precision)) is not None:
            return precision if max(hidden.values()) <= WIDEST_BUDGET else None
    return None


def suggest_precision(case: Case, doubts: Doubts, replay: Replay) -> bool:
    """Describes the first call that is near, and returns whether there was one.

    A fault whose cause is known gets no such hint, which would only show how to hide it.
    """
    if case.checks.has_tolerances:
        return False
    for outcome in doubts.values():
        found = outcome.mismatches
        is_explained = any(each.blame and each.blame.change for each in found)
        if not (outcome.cpp and found and all(each.budgets for each in found)) or is_explained:
            continue
        pairs = {
            (outcome.index, each.path): (outcome.python.at(each.path), outcome.cpp.at(each.path))
            for each in found
        }
        dtypes = dtypes_of(doubts, pairs, replay)
        candidates = _candidates(case, found, dtypes.values())
        if not candidates and any((each.budgets or 0) > _FEW_BUDGETS for each in found):
            continue
        notes = [_nearness(*pair, dtypes[key]) for key, pair in pairs.items()]
        if not (notes[0] and all(notes)):
            continue
        hints = [notes[0]]
        if precision := _passing(case, outcome, candidates, replay):
            hints.append(Hint.PRECISION(precision=precision.spelling))
        outcome.findings.describe(found[0], *hints)
        return True
    return False
