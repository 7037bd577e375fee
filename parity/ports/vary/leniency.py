"""What a derived input may change without the port being wrong."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import torch

from parity.core.model.mismatch import Mismatch, OneSided, Raised, Unequal
from parity.core.model.observation import Observation, Outcome
from parity.core.values.snapshot import Array, Snapshot
from parity.core.values.tensors import is_inexact, leaves_in
from parity.judge.compare import errors_between, widened
from parity.ports.vary.boundaries import is_reached_by_rounding
from parity.ports.vary.kinks import is_beyond_any_kink
from parity.ports.vary.variation import Variation

_UNDERFLOW = 1e-30


@dataclass(frozen=True)
class Reruns:
    """More of Python's observations of a derived call, made only when they are asked for."""

    nearby: Callable[[], Sequence[Observation]] = list  # at the neighbours of the call
    rounded: Callable[[], Iterable[Observation]] = list  # under random rounding


def _parts(value: object) -> list[Array]:
    numbers = np.array(list(leaves_in(value, float)))
    return [numbers, *(part for each in leaves_in(value, Snapshot) for part in each.parts())]


def _is_finite(value: object) -> bool:
    return all(np.isfinite(part).all() for part in _parts(value))


def stays_in_range(python: Observation, variation: Variation) -> bool:
    """Where the original itself overflows or gives up, it says nothing about the port."""
    results = python.output, list(python.arguments)
    if variation.has_infinity:
        return not any(np.isnan(part).any() for part in _parts(results))
    return variation.has_nan or _is_finite(results)


def _is_negligible(python: object, cpp: object, is_gradient: bool) -> bool:
    """Beside the largest element. A value that saturates loses its digits in any program."""
    if not (isinstance(python, Snapshot) and isinstance(cpp, Snapshot)):
        return False
    if python.header != cpp.header or not is_inexact(python.dtype):
        return False
    ours, theirs = (widened(side.elements()) for side in (python, cpp))
    info = torch.finfo(python.dtype)
    largest = abs(ours).max(initial=float(is_gradient), where=np.isfinite(ours))
    bound = largest * info.eps * (1 if info.bits == 16 else 8)
    error = errors_between(ours, theirs).max(initial=0)
    return bool(error <= max(bound, _UNDERFLOW, info.tiny))


def _counts(
    mismatch: Mismatch, outcome: Outcome, variation: Variation, has_tie: bool, reruns: Reruns
) -> bool:
    assert outcome.cpp
    if isinstance(mismatch.fact, Raised):  # Python refuses the backward pass, or C++ says no
        return False
    python, cpp = (
        side.at(mismatch.path) if mismatch.path else None for side in (outcome.python, outcome.cpp)
    )
    if mismatch.is_of_gradient:
        if variation.has_nan or variation.has_infinity or not _is_finite(python):
            return False
        if not _is_finite(cpp):
            return True
        if has_tie or variation.is_coarse:
            return False
        if variation.has_kinks and not is_beyond_any_kink(
            python, cpp, [seen.at(mismatch.path) for seen in reruns.nearby()]
        ):
            return False
        if isinstance(mismatch.fact, OneSided):
            return True
    is_integer = isinstance(python, Snapshot) and not is_inexact(python.dtype)
    if mismatch.is_tie or (variation.is_coarse and (is_integer or _is_other_length(mismatch))):
        return False
    if isinstance(python, Snapshot) and is_integer:
        runs = (seen.at(mismatch.path) for seen in reruns.rounded())
        return not is_reached_by_rounding(python, cpp, runs)
    return not _is_negligible(python, cpp, mismatch.is_of_gradient)


def _is_other_length(mismatch: Mismatch) -> bool:
    fact = mismatch.fact
    return (
        isinstance(fact, Unequal)
        and isinstance(fact.python, Snapshot)
        and isinstance(fact.cpp, Snapshot)
        and fact.python.dtype == fact.cpp.dtype
    )


def real_mismatches(outcome: Outcome, variation: Variation, reruns: Reruns) -> list[Mismatch]:
    has_tie = any(mismatch.is_tie for mismatch in outcome.mismatches)
    return [m for m in outcome.mismatches if _counts(m, outcome, variation, has_tie, reruns)]
