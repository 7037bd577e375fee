"""The excuses for a derived input, on which right programs may part in ways that say nothing."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import torch

from parity.core.model.case import Trial
from parity.core.model.mismatch import Mismatch, OneSided, Raised, Unequal
from parity.core.model.notes import Hint, Note, Remark
from parity.core.model.observation import Observation, Outcome
from parity.core.model.result import Excuse
from parity.core.values.snapshot import Array, Snapshot
from parity.core.values.tensors import is_inexact, leaves_in
from parity.judge.compare import errors_between, widened
from parity.judge.integers import is_reached
from parity.judge.refusals import has_written, is_deliberate, is_error_code

_BREACHES = Remark.INVARIANT_UNMET, Remark.INVARIANT_RETURNS_NONE, Remark.INVARIANT_RAISES
_UNDERFLOW = 1e-30
_KINK_MARGIN = 100  # since the jumps at many kinks may nearly cancel in a weight's gradient


@dataclass(frozen=True)
class DerivedInput:
    """What the judge has to know about one."""

    is_new: bool = True  # it is not the user's own input, so the port may refuse it
    has_kinks: bool = False  # on which each side may choose its own gradient
    is_nonfinite: bool = False
    has_odd_values: bool = False  # on which a distribution could not be told from rounding
    is_coarse: bool = False  # so that rounding may well change an integer
    # The sides return the user's own results in other orders. Equal values would only hide that.
    has_other_order: bool = False
    # A second derivative at a zero may not exist, as that of a norm, though Python gives one.
    may_be_singular: bool = False
    success: int | None = None  # what the port returned when it filled the user's own buffers
    # More of Python's observations, which are made only when they are asked for.
    nearby: Callable[[], Sequence[Observation]] = list  # on each side of every kink
    rounded: Callable[[], Iterable[Observation]] = list  # under random rounding


def _parts(value: object) -> list[Array]:
    numbers = np.array(list(leaves_in(value, float)))
    return [numbers, *(part for each in leaves_in(value, Snapshot) for part in each.parts())]


def is_finite(value: object) -> bool:
    return all(np.isfinite(part).all() for part in _parts(value))


def has_nan(value: object) -> bool:
    return any(np.isnan(part).any() for part in _parts(value))


def _is_negligible(python: object, cpp: object, is_gradient: bool) -> bool:
    """Whether the error is tiny beside the largest element, as that of a value which saturates."""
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


def _distance(first: object, second: object) -> float:
    if isinstance(first, Snapshot) and isinstance(second, Snapshot) and first.shape == second.shape:
        return float(errors_between(first.elements(), second.elements()).max(initial=0))
    return float("nan")


def _is_beyond_any_kink(python: object, cpp: object, nearby: Sequence[object]) -> bool:
    """At a kink, Python's own gradient jumps on the way to one of the neighbours."""
    error = _distance(python, cpp)
    return bool(nearby) and all(error > _KINK_MARGIN * _distance(python, each) for each in nearby)


def _is_other_length(mismatch: Mismatch) -> bool:
    fact = mismatch.fact
    return (
        isinstance(fact, Unequal)
        and isinstance(fact.python, Snapshot)
        and isinstance(fact.cpp, Snapshot)
        and fact.python.dtype == fact.cpp.dtype
    )


def _values_of(mismatch: Mismatch, outcome: Outcome) -> tuple[object, object]:
    if not (mismatch.path and outcome.cpp):
        return None, None
    return outcome.python.at(mismatch.path), outcome.cpp.at(mismatch.path)


def _excuse_of_gradient(
    mismatch: Mismatch, outcome: Outcome, given: DerivedInput, has_tie: bool
) -> Excuse | None:
    python, cpp = _values_of(mismatch, outcome)
    if given.has_other_order:
        return "normalized"
    if given.is_nonfinite or not is_finite(python):
        return "undefined"
    if not is_finite(cpp):
        return "undefined" if given.may_be_singular else None
    if has_tie:
        return "tie"
    if given.is_coarse:
        return "coarse"
    if given.has_kinks:
        nearby = [seen.at(mismatch.path) for seen in given.nearby() if mismatch.path]
        if not _is_beyond_any_kink(python, cpp, nearby):
            return "kink"
    if not isinstance(mismatch.fact, OneSided) and _is_negligible(python, cpp, is_gradient=True):
        return "negligible"
    return None


def _excuse_of_value(mismatch: Mismatch, outcome: Outcome, given: DerivedInput) -> Excuse | None:
    python, cpp = _values_of(mismatch, outcome)
    if mismatch.is_tie:
        return "tie"
    if given.is_coarse and _is_other_length(mismatch):
        return "coarse"
    if isinstance(python, Snapshot) and not is_inexact(python.dtype):
        if given.is_coarse:
            return "coarse"
        runs = (seen.at(mismatch.path) for seen in given.rounded())
        return "rounding" if is_reached(python, cpp, runs) else None
    return "negligible" if _is_negligible(python, cpp, is_gradient=False) else None


def _excuse_of_error(fact: Raised, outcome: Outcome, given: DerivedInput) -> Excuse | None:
    assert outcome.cpp
    if fact.side == "Python":
        return "undefined"
    return "unsupported" if given.is_new and is_deliberate(outcome.cpp) else None


def _excuse_invariants(outcome: Outcome) -> None:
    """One that the original itself breaks holds only for the user's own inputs."""
    breaches = [
        (mismatch, dict(mismatch.fact.facts))
        for mismatch in outcome.mismatches
        if isinstance(mismatch.fact, Note) and mismatch.fact.topic in _BREACHES
    ]
    broken = {facts["name"] for _, facts in breaches if facts["side"] == "Python"}
    outcome.findings.excuse("undefined", [m for m, facts in breaches if facts["name"] in broken])


def excuse_other_values(outcome: Outcome) -> None:
    """A check has changed the values on the way, and those alone make the sides part.

    They may lie outside the port's domain, as a matrix of equal rows does for a solver.
    """
    outcome.findings.excuse("undefined", outcome.mismatches)


def _refusal_as_in_c(trial: Trial, outcome: Outcome, given: DerivedInput) -> str:
    """C has no exceptions. It ends the process, or returns an error code and writes nothing."""
    cpp, lost = outcome.cpp, outcome.lost
    if lost:
        # A bad value may be met on the way, but a bad size is known from the start.
        is_in_time = given.has_odd_values or not lost.has_written
        return str(lost) if lost.is_deliberate and is_in_time else ""
    if not (cpp and outcome.step and given.success is not None):
        return ""
    is_code = is_error_code(outcome.python.output, cpp.output, given.success)
    if is_code and not has_written(trial, outcome.step, cpp):
        return f"C++ returns {cpp.output}, and writes nothing"
    return ""


def excuse_on_derived_input(trial: Trial, outcome: Outcome, given: DerivedInput) -> None:
    if outcome.has_hazard:
        return
    if given.is_new and (refusal := _refusal_as_in_c(trial, outcome, given)):
        outcome.lost, outcome.cpp = None, Observation(error=refusal)
        outcome.findings.add_first(Mismatch("refusal", "", Raised("C++", refusal)))
        outcome.findings.excuse("unsupported", outcome.mismatches)
    if not outcome.cpp:
        return
    if given.is_new:
        _excuse_invariants(outcome)
    has_tie = any(mismatch.is_tie for mismatch in outcome.mismatches)
    for mismatch in outcome.mismatches:
        if isinstance(mismatch.fact, Raised):
            excuse = _excuse_of_error(mismatch.fact, outcome, given)
        elif mismatch.is_of_gradient:
            excuse = _excuse_of_gradient(mismatch, outcome, given, has_tie)
        else:
            excuse = _excuse_of_value(mismatch, outcome, given)
        if excuse:
            outcome.findings.excuse(excuse, [mismatch])
        elif given.is_new and isinstance(mismatch.fact, Raised):
            outcome.findings.describe(mismatch, Hint.NO_OWN_CHECK())
