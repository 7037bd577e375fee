"""Counts the outcomes of a case, and keeps the first of its differences."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch

from parity.judge.compare import Mismatch, proves_something, value_at
from parity.locate.relations import relation
from parity.model.case import Case, Nested, Step, Trial
from parity.model.errors import CaseError
from parity.model.observation import Observation
from parity.model.result import Aspect, Cause, Difference, Layer, Status
from parity.run.coverage import OptionCoverage
from parity.run.trial import Outcome
from parity.values.crossing import NamedItems, dressed
from parity.values.snapshot import Array, Snapshot, dtype_name
from parity.values.tensors import differentiable_in, field_names, leaves_in

# Finds the known cause of a difference, given the arguments of its call.
Explain = Callable[[Difference, Mapping[str, Any]], Cause | None]

_KEPT_WITH_CAUSE, _KEPT_WITHOUT = 3, 50  # differing samples in a result
_KEPT_REASONS, _SHOWN_ITEMS = 20, 12
_HINTED_BYTES = 1 << 26


def show(trial: Trial, value: Any) -> str:
    if isinstance(value, torch.Tensor):
        return f"{dtype_name(trial.dtype_of(value))}{list(value.shape)}"
    if isinstance(value, Nested):
        given = value.options.named_arguments().items()
        return f"{value.python.__name__}({', '.join(f'{k}={show(trial, v)}' for k, v in given)})"
    if isinstance(value, NamedItems):
        return show(trial, value.items)

    def listed(texts: Iterator[str], count: int) -> str:
        shown = [text for text, _ in zip(texts, range(_SHOWN_ITEMS), strict=False)]
        return ", ".join(shown) + f", and {count - _SHOWN_ITEMS} more" * (count > _SHOWN_ITEMS)

    if isinstance(value, Mapping):
        return f"{{{listed((f'{k!r}: {show(trial, v)}' for k, v in value.items()), len(value))}}}"
    if names := field_names(value):
        fields = (f"{name}={show(trial, getattr(value, name))}" for name in names)
        return f"{type(value).__name__}({listed(fields, len(names))})"
    if isinstance(value, tuple | list):
        items = listed((show(trial, item) for item in value), len(value))
        return f"[{items}]" if isinstance(value, list) else f"({items}{',' * (len(value) == 1)})"
    return value.__name__ if callable(value) and hasattr(value, "__name__") else f"{value!r:.200}"


def _facts(case: Case, trial: Trial, step: Step | None) -> dict[str, Any]:
    """What the `when` of a known difference may speak of."""
    script = [
        (s.method or "forward", {**s.cpp_values, **s.named_arguments()})
        for s in trial.steps_to(step)
    ]
    facts = {**case.defaults, "defaults": case.defaults}
    for part in (trial.construction, step):
        facts |= part.named_arguments() if part else {}
    return facts | {"call": script[-1][0] if script else "", "script": script}


def _aspects_of(outcome: Outcome) -> list[Aspect]:
    """Beside the output and whether it is refused."""
    seen = outcome.python
    has_state = bool(seen.parameters or seen.buffers)
    found: dict[Aspect, object] = {
        "input_grad": any(seen.input_grad),
        "param_grad": any(seen.param_grad.values()),
        "state": outcome.step and (has_state or seen.arguments),
        "names": has_state or seen.param_grad,
        "init": has_state and not outcome.step,
    }
    return [aspect for aspect, is_there in found.items() if is_there]


def _with_hint(outcome: Outcome, mismatches: list[Mismatch]) -> list[Mismatch]:
    """Says so if a port's result is a transposed, reordered or scaled copy of Python's."""
    wrong = next((mismatch for mismatch in mismatches if mismatch.aspect == "output"), None)
    if not (wrong and outcome.cpp) or "\nhint: " in wrong.detail:
        return mismatches
    pairs = zip(
        *(leaves_in(side.output, Snapshot) for side in (outcome.python, outcome.cpp)), strict=False
    )
    hints = (
        relation(ours.tensor(), theirs.tensor())
        for ours, theirs in pairs
        if ours.nbytes < _HINTED_BYTES
    )
    hint = next(filter(None, hints), "")
    return [
        replace(m, detail=f"{m.detail}\nhint: {hint}") if hint and m is wrong else m
        for m in mismatches
    ]


@np.errstate(all="ignore")
def _curves(outcome: Outcome, mismatch: Mismatch) -> tuple[list[float | None], ...]:
    """For a call that takes many steps, the course of the value that differs first."""
    path, step, sides = mismatch.path, outcome.step, (outcome.python, outcome.cpp)
    if not (path and step and step.method == "step" and isinstance(outcome.python.output, list)):
        return ()

    def numbers(side: Any, index: int) -> Array:
        value = value_at(side, (path[0], index, *path[2:]))
        return (
            np.real(value.elements()) if isinstance(value, Snapshot) else np.array([value], float)
        )

    with suppress(LookupError, TypeError, ValueError):  # the value is not there at every step
        place = abs(numbers(sides[0], path[1]) - numbers(sides[1], path[1])).argmax()
        steps = range(len(outcome.python.output))
        courses = ([float(numbers(side, index)[place]) for index in steps] for side in sides)
        return tuple(
            [n if math.isfinite(n) else None for n in course]
            for course in courses
            if len(course) > 1
        )
    return ()


class Tally:
    def __init__(self, case: Case, explain: Explain, device: str) -> None:
        self.case = case
        self.explain = explain
        self.coverage = OptionCoverage(case, device)
        self.samples = self.distinct = self.proving = self.differing = self.crashes = 0
        self.differences: list[Difference] = []
        self.layers: tuple[Layer, ...] = ()
        self.kept: Counter[tuple[frozenset[Cause | None], bool]] = Counter()
        self.aspects: set[Aspect] = set()
        self.statuses: set[Status] = set()
        self.notes: dict[str, None] = {}
        self.shared_refusal = ""
        self.inconclusive = self.returned = 0
        self.inexpressible: dict[str, None] = {}

    def add_inexpressible(self, reason: str) -> None:
        if not self.case.port or len(self.inexpressible) < _KEPT_REASONS:
            self.inexpressible[reason] = None

    def add_trial(self, trial: Trial, outcomes: list[Outcome]) -> None:
        proving_before = self.proving
        if trial.note:
            self.notes[trial.note] = None
        ran = [outcome for outcome in outcomes if self._add(trial, outcome)]
        calls = [outcome.step for outcome in ran if outcome.step is not None]
        # A construction that a side refuses is a sample too.
        refused = bool(ran) and not calls and len(outcomes) == 1 and not self.case.port
        self.samples += len(calls) + refused
        if not trial.is_repeat:
            self.distinct += len({id(step.cpp_values) for step in calls}) + refused
        if self.proving > proving_before and self.case.options:
            self.coverage.record(trial, outcomes)

    def _add(self, trial: Trial, outcome: Outcome) -> bool:
        """Whether the step ran on both sides."""
        python, cpp, mismatches = outcome.python, outcome.cpp, outcome.mismatches
        is_ill_typed = (python.error or "").startswith("TypeError")
        if (
            is_ill_typed
            and trial.is_script
            and outcome.step
            and not self.case.checks.skip_ill_typed
        ):
            raise CaseError(
                f"Its call of `{outcome.step.method or 'forward'}` raises {python.error}"
            )
        if (
            trial.is_script
            and python.error
            and outcome.step
            and outcome.step is not trial.steps[-1]
        ):
            self.notes["a script ended early, at a call that Python refuses"] = None
        if cpp and cpp.absent is not None:
            if self.case.port or not python.raised:
                place = (
                    f"{outcome.place}, {outcome.step.method}: "
                    if outcome.step and outcome.place
                    else ""
                )
                self.add_inexpressible(place + cpp.absent)
            return False
        if self.case.checks.skip_ill_typed and is_ill_typed:
            return False
        if python.error is not None and self.case.checks.python_must_run:
            raise CaseError(f"Its Python side raises {python.error}")
        if outcome.note:
            self.notes[outcome.note] = None
        if not (cpp or outcome.lost):
            return False
        if cpp and not trial.is_sweep:
            self.aspects.update(_aspects_of(outcome))
        if outcome.lost:
            self.crashes += 1
            self.statuses.add("timeout" if outcome.lost.timed_out else "crash")
            mismatches = [
                Mismatch("output", "" if outcome.step else "constructor", str(outcome.lost))
            ]
        elif cpp and outcome.step and python.error is None and cpp.error is None:
            self.returned += 1
            self.inconclusive += not outcome.is_conclusive
            is_in_place = python.output is None and trial.construction is None
            result = list(python.arguments) if is_in_place else python.output
            self.proving += outcome.is_conclusive and proves_something(result)
            # Most steps of a trace return nothing.
            if self.case.checks.invariants and not (outcome.place and python.output is None):
                mismatches = [*mismatches, *self._broken_invariants(python, cpp)]
        elif cpp and not mismatches and (error := python.error or cpp.error):
            self.shared_refusal = self.shared_refusal or error.partition("\n")[0][:200]
        if mismatches:
            self._add_differences(trial, outcome, mismatches)
        return True

    def _broken_invariants(self, python: Observation, cpp: Observation) -> Iterator[Mismatch]:
        for invariant in self.case.checks.invariants:
            name = getattr(invariant, "__name__", repr(invariant))
            for side, seen in (("Python", python), ("C++", cpp)):
                try:
                    answer = invariant(dressed(seen.output, python.original))
                    reason = "" if answer else "is not met"
                    reason = "returns None, not True or False" if answer is None else reason
                except Exception as error:
                    reason = f"raises {type(error).__name__}: {error}"
                if reason:
                    yield Mismatch("output", "", f"in {side}, the invariant {name} {reason}")

    def _add_differences(self, trial: Trial, outcome: Outcome, mismatches: list[Mismatch]) -> None:
        if self.case.port:
            if self.differing >= _KEPT_WITHOUT and not outcome.lost:
                self.differing += 1
                return
            mismatches, self.layers = _with_hint(outcome, mismatches), self.layers or outcome.layers
        step, facts = outcome.step, _facts(self.case, trial, outcome.step)
        floats = differentiable_in(step.named_arguments()) if step else ()
        dtype = dtype_name(trial.dtype_of(floats[0]) if floats else trial.default_dtype)
        found = []
        for mismatch in mismatches:
            gap = " " * bool(outcome.place and mismatch.aspect == "state")
            difference = Difference(
                mismatch.aspect,
                outcome.place + gap + mismatch.where,
                mismatch.detail,
                mode=step.mode if step else "as_built",
                dtype=dtype if floats or not self.case.port else "",
                python_raises=outcome.python.error is not None
                or mismatch.detail.startswith("Python raises"),
                is_fatal=outcome.lost is not None,
                is_of_module=trial.construction is not None,
                curves=_curves(outcome, mismatch) if mismatch is mismatches[0] else (),
            )
            found.append(replace(difference, cause=self.explain(difference, facts)))
        inherited = [item for item in found if item.cause and item.cause.is_inherited]
        self.notes |= {
            f"see torch::nn::Module: {item.cause.id}": None for item in inherited if item.cause
        }
        if not (found := [item for item in found if item not in inherited]):
            return
        self.statuses.add("differ")
        self.differing += step is not None or not self.case.port
        causes = frozenset(difference.cause for difference in found)
        # Samples that Python refuses are counted apart: they must not crowd out the others.
        group = causes, found[0].python_raises
        self.kept[group] += 1
        if (outcome.lost and self.case.port) or self.kept[group] <= (
            _KEPT_WITHOUT if None in causes else _KEPT_WITH_CAUSE
        ):
            call, cpp_call = self.case.spell(trial, step, partial(show, trial))
            self.differences += [replace(item, call=call, cpp_call=cpp_call) for item in found]
