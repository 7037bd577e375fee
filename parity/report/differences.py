"""The mismatches of one call, as the differences that a result lists."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from parity.core.model.case import Case, Step, Trial
from parity.core.model.errors import WorkerLost, first_line
from parity.core.model.mismatch import (
    Hazard,
    Inexact,
    LocalError,
    Mismatch,
    OneSided,
    Raised,
    Unequal,
    Values,
)
from parity.core.model.notes import Note
from parity.core.model.observation import Observation, Outcome
from parity.core.model.result import Cause, Diagnosis, Difference, Fact
from parity.core.values.snapshot import Array, Snapshot, dtype_name
from parity.core.values.tensors import differentiable_in
from parity.report.wording import detail, symptom_of, values_of

# Finds the known cause of a difference, given the arguments of its call.
Explain = Callable[[Difference, Mapping[str, Any]], Cause | None]

_LONGEST_ERROR = 300
_FACTS: dict[type, Fact] = {
    Values: "values",
    Unequal: "unequal",
    OneSided: "one_sided",
    Raised: "raised",
    WorkerLost: "lost",
    LocalError: "local_error",
    Hazard: "hazard",
    Inexact: "values",
    Note: "remark",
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
    gap = " " if place and mismatch.aspect == "state" else ""
    side = fact.side if isinstance(fact, Raised | WorkerLost) else ""
    line = fact.line if isinstance(fact, WorkerLost | Hazard) else blame and blame.cpp_line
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
        cpp_line=line or None,
        other_cpp_line=(fact.other_line or None) if isinstance(fact, Hazard) else None,
        diagnosis=Diagnosis(blame.change.text, False) if blame and blame.change else None,
        fact=_FACTS[type(fact)],
        python_value=python_value,
        cpp_value=cpp_value,
        error=_error_of(mismatch),
    )


def proven(differences: list[Difference], texts: Collection[str], calls: int) -> list[Difference]:
    """The same, once that many calls have agreed with the changes that `texts` describe."""
    which = "that change" if len(texts) == 1 else f"these {len(texts)} changes"
    count = "the call agrees" if calls == 1 else f"all {calls} calls agree"
    kept = []
    for item in differences:
        if item.diagnosis and item.diagnosis.text in texts:
            text = f"{item.diagnosis.text} With {which}, {count}."
            kept.append(replace(item, diagnosis=Diagnosis(text, proven=True)))
        elif item.diagnosis or not item.python_line:  # the other lines follow from these
            kept.append(item)
    return kept


def without_causes(differences: list[Difference], texts: Collection[str]) -> list[Difference]:
    """Drops the causes that a proof does not need, with the places that only they had named."""
    kept = []
    for item in differences:
        if not (item.diagnosis and item.diagnosis.text in texts):
            kept.append(item)
        elif item.fact != "local_error":
            kept.append(replace(item, diagnosis=None))
    return kept


def differences_in(
    case: Case, trial: Trial, outcome: Outcome, explain: Explain
) -> list[tuple[Mismatch, Difference]]:
    """The mismatches that stand, with their known causes but without the text of their call."""
    step, facts = outcome.step, _facts(case, trial, outcome.step)
    mismatches = outcome.mismatches
    # The result that has been located goes first, since the others follow from it.
    outputs = (each for each in mismatches if each.aspect == "output" and each.path)
    located = next((each for each in outputs if each.blame), None)
    mismatches = tuple(sorted(mismatches, key=lambda each: each is not located))
    if outcome.lost:
        mismatches = (Mismatch("output", "" if step else "constructor", outcome.lost),)
    floats = differentiable_in(step.named_arguments()) if step else ()
    dtype = dtype_name(trial.dtype_of(floats[0]) if floats else trial.default_dtype)
    found = []
    for mismatch in mismatches:
        difference = difference_of(mismatch, place_of(trial, outcome))
        difference = replace(
            difference,
            mode=step.mode if step else "as_built",
            dtype=dtype if floats or not case.policy.is_hand_written else "",
            python_raises=difference.python_raises or outcome.python.error is not None,
            is_of_module=trial.construction is not None,
            curves=(outcome.curves or _curves(outcome, mismatch))
            if mismatch is mismatches[0]
            else (),
        )
        found.append((mismatch, replace(difference, cause=explain(difference, facts))))
    return found
