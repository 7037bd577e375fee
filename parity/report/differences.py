"""The mismatches of one call, as the differences that a result lists."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from parity.core.model.case import Case, Step, Trial
from parity.core.model.errors import WorkerLost
from parity.core.model.mismatch import (
    LocalError,
    Mismatch,
    OneSided,
    Raised,
    Remark,
    Unequal,
    Values,
)
from parity.core.model.observation import Observation, Outcome
from parity.core.model.result import Cause, Diagnosis, Difference, Fact
from parity.core.values.snapshot import Array, Snapshot, dtype_name
from parity.core.values.tensors import differentiable_in, leaves_in
from parity.ports.locate.relations import relation
from parity.report.wording import detail, first_line, symptom_of, values_of

# Finds the known cause of a difference, given the arguments of its call.
Explain = Callable[[Difference, Mapping[str, Any]], Cause | None]

_HINTED_BYTES = 1 << 26
_LONGEST_ERROR = 300
_FACTS: dict[type, Fact] = {
    Values: "values",
    Unequal: "unequal",
    OneSided: "one_sided",
    Raised: "raised",
    WorkerLost: "lost",
    LocalError: "local_error",
    Remark: "remark",
}


def _facts(case: Case, trial: Trial, step: Step | None) -> dict[str, Any]:
    """What the `when` of a known difference may speak of."""
    script = [
        (s.method or "forward", {**s.cpp_values, **s.named_arguments()})
        for s in trial.steps_to(step)
    ]
    facts = {
        "training": not step or step.mode != "eval",
        **case.defaults,
        "defaults": case.defaults,
    }
    changes = [each for each in trial.steps_to(step) if each.method == "set_options"]
    for part in (trial.construction, *changes, step):
        facts |= part.named_arguments() if part else {}
    return facts | {"call": script[-1][0] if script else "", "script": script}


def _with_hint(outcome: Outcome) -> list[Mismatch]:
    """Says so if a port's result is a transposed, reordered or scaled copy of Python's."""
    wrong = next((mismatch for mismatch in outcome.mismatches if mismatch.aspect == "output"), None)
    if not (wrong and outcome.cpp) or wrong.hints or (wrong.blame and wrong.blame.change):
        return outcome.mismatches
    sides = (side.at(wrong.path or ("output",)) for side in (outcome.python, outcome.cpp))
    pairs = zip(*(leaves_in(value, Snapshot) for value in sides), strict=False)
    hints = (
        relation(ours.tensor(), theirs.tensor())
        for ours, theirs in pairs
        if ours.nbytes < _HINTED_BYTES
    )
    hint = next(filter(None, hints), "")
    return [replace(m, hints=(hint,)) if hint and m is wrong else m for m in outcome.mismatches]


@np.errstate(all="ignore")
def _curves(outcome: Outcome, mismatch: Mismatch) -> tuple[list[float | None], ...]:
    """For a call that takes many steps, the course of the value that differs first."""
    path, step, python, cpp = mismatch.path, outcome.step, outcome.python, outcome.cpp
    if not (
        cpp and path[1:] and step and step.method == "step" and isinstance(python.output, list)
    ):
        return ()

    def numbers(side: Observation, index: int) -> Array:
        value = side.at((path[0], index, *path[2:]))
        return (
            np.real(value.elements()) if isinstance(value, Snapshot) else np.array([float(value)])
        )

    with suppress(LookupError, TypeError, ValueError):  # the value is not there at every step
        place = abs(numbers(python, path[1]) - numbers(cpp, path[1])).argmax()
        steps = range(len(python.output))
        courses = ([float(numbers(side, n)[place]) for n in steps] for side in (python, cpp))
        return tuple(
            [n if math.isfinite(n) else None for n in course]
            for course in courses
            if len(course) > 1
        )
    return ()


def place_of(trial: Trial, outcome: Outcome) -> str:
    return f"calls[{outcome.index}]" if trial.is_trace and outcome.step else ""


def _error_of(mismatch: Mismatch) -> str:
    match mismatch.fact:
        case Raised(_, message):
            return first_line(message)[:_LONGEST_ERROR]
        case WorkerLost() as lost:
            return lost.how
    return ""


def difference_of(mismatch: Mismatch, place: str = "") -> Difference:
    fact, budgets, blame = mismatch.fact, mismatch.budgets, mismatch.blame
    gap = " " * bool(place and mismatch.aspect == "state")
    side = fact.side if isinstance(fact, Raised | WorkerLost) else ""
    python_value, cpp_value = values_of(mismatch)
    return Difference(
        mismatch.aspect,
        blame.layer if blame and (blame.layer or blame.reason) else place + gap + mismatch.where,
        detail(mismatch),
        python_raises=isinstance(fact, Raised) and side == "Python",
        is_fatal=isinstance(fact, WorkerLost),
        side=side,
        symptom=symptom_of(mismatch),
        budgets=budgets if budgets and math.isfinite(budgets) else None,
        python_line=(blame and blame.python_line) or None,
        cpp_line=(fact.line if isinstance(fact, WorkerLost) else blame and blame.cpp_line) or None,
        diagnosis=Diagnosis(blame.change.text, False) if blame and blame.change else None,
        fact=_FACTS[type(fact)],
        python_value=python_value,
        cpp_value=cpp_value,
        error=_error_of(mismatch),
    )


def differences_in(
    case: Case, trial: Trial, outcome: Outcome, explain: Explain
) -> list[tuple[Mismatch, Difference]]:
    """With their known causes, but not yet with the text of their call."""
    step, facts = outcome.step, _facts(case, trial, outcome.step)
    mismatches = _with_hint(outcome) if case.port else outcome.mismatches
    if outcome.lost:
        mismatches = [Mismatch("output", "" if step else "constructor", outcome.lost)]
    floats = differentiable_in(step.named_arguments()) if step else ()
    dtype = dtype_name(trial.dtype_of(floats[0]) if floats else trial.default_dtype)
    found = []
    for mismatch in mismatches:
        difference = difference_of(mismatch, place_of(trial, outcome))
        difference = replace(
            difference,
            mode=step.mode if step else "as_built",
            dtype=dtype if floats or not case.port else "",
            python_raises=difference.python_raises or outcome.python.error is not None,
            is_of_module=trial.construction is not None,
            curves=(outcome.curves or _curves(outcome, mismatch))
            if mismatch is mismatches[0]
            else (),
        )
        found.append((mismatch, replace(difference, cause=explain(difference, facts))))
    return found
