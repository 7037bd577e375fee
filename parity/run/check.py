"""Runs all the trials of a case, and sums them up in a result."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import torch

from parity.case import Case, Inexpressible, Nested, Step, Trial
from parity.compare import Mismatch, proves_something
from parity.errors import CaseError, WorkerLost
from parity.result import Cause, Difference, Result, Status
from parity.run.coverage import OptionCoverage
from parity.run.pipeline import run_trials
from parity.run.trial import Outcome
from parity.run.worker import Worker
from parity.snapshot import Snapshot, dtype_name
from parity.tensors import differentiable_in, map_leaves

# Finds the known cause of a difference, given the arguments of its call.
Explain = Callable[[Difference, Mapping[str, Any]], Cause | None]

_KEPT_WITH_CAUSE, _KEPT_WITHOUT = 3, 50  # differing samples in a result


def show(trial: Trial, value: Any) -> str:
    if isinstance(value, torch.Tensor):
        return f"{dtype_name(trial.dtype_of(value))}{list(value.shape)}"
    if isinstance(value, Nested):
        given = value.options.named_arguments().items()
        return f"{value.python.__name__}({', '.join(f'{k}={show(trial, v)}' for k, v in given)})"
    if isinstance(value, tuple | list):
        items = ", ".join(show(trial, item) for item in value)
        return f"[{items}]" if isinstance(value, list) else f"({items}{',' * (len(value) == 1)})"
    return value.__name__ if callable(value) and hasattr(value, "__name__") else f"{value!r:.200}"


def _facts(case: Case, trial: Trial, step: Step | None) -> dict[str, Any]:
    facts = dict(case.defaults)
    for part in (trial.construction, step):
        facts |= part.named_arguments() if part else {}
    return facts


def _as_tensor(value: Any) -> Any:
    return value.tensor() if isinstance(value, Snapshot) else value


class _Tally:
    def __init__(self, case: Case, explain: Explain, device: str) -> None:
        self.case = case
        self.explain = explain
        self.coverage = OptionCoverage(case, device)
        self.samples = self.distinct = self.proving = self.differing = 0
        self.differences: list[Difference] = []
        self.kept: Counter[tuple[frozenset[Cause | None], bool]] = Counter()
        self.statuses: set[Status] = set()
        self.notes: dict[str, None] = {}
        self.shared_refusal = ""
        self.inexpressible: dict[str, None] = {}

    def add_trial(self, trial: Trial, outcomes: list[Outcome]) -> None:
        proving_before = self.proving
        if trial.note:
            self.notes[trial.note] = None
        ran = [outcome for outcome in outcomes if self._add(trial, outcome)]
        calls = [outcome.step for outcome in ran if outcome.step is not None]
        # A construction that a side refuses is a sample too.
        refused = bool(ran) and not calls and len(outcomes) == 1
        self.samples += len(calls) + refused
        if not trial.is_repeat:
            self.distinct += len({id(step.cpp_values) for step in calls}) + refused
        if self.proving > proving_before:
            self.coverage.record(trial, outcomes)

    def _add(self, trial: Trial, outcome: Outcome) -> bool:
        """Whether the step ran on both sides."""
        python, cpp, mismatches = outcome.python, outcome.cpp, outcome.mismatches
        if cpp and cpp.absent is not None:
            if not python.raised:
                self.inexpressible[cpp.absent] = None
            return False
        if self.case.checks.skip_ill_typed and (python.error or "").startswith("TypeError"):
            return False
        if python.error is not None and self.case.checks.python_must_run:
            raise CaseError(f"Its Python side raises {python.error}")
        if outcome.note:
            self.notes[outcome.note] = None
        if not (cpp or outcome.lost):
            return False
        if outcome.lost:
            self.statuses.add("timeout" if outcome.lost.timed_out else "crash")
            mismatches = [
                Mismatch("output", "" if outcome.step else "constructor", str(outcome.lost))
            ]
        elif cpp and outcome.step and python.error is None and cpp.error is None:
            self.proving += outcome.is_conclusive and proves_something(python.output)
            mismatches = [*mismatches, *self._broken_invariants(python.output, cpp.output)]
        elif cpp and not mismatches and (error := python.error or cpp.error):
            self.shared_refusal = self.shared_refusal or error.partition("\n")[0][:200]
        if mismatches:
            self._add_differences(trial, outcome, mismatches)
        return True

    def _broken_invariants(self, python: Any, cpp: Any) -> list[Mismatch]:
        broken = []
        for invariant in self.case.checks.invariants:
            name = getattr(invariant, "__name__", repr(invariant))
            for side, output in (("Python", python), ("C++", cpp)):
                try:
                    reason = "" if invariant(map_leaves(output, _as_tensor)) else "is not met"
                except Exception as error:
                    reason = f"raises {type(error).__name__}: {error}"
                if reason:
                    broken.append(
                        Mismatch("output", "", f"in {side}, the invariant {name} {reason}")
                    )
        return broken

    def _add_differences(self, trial: Trial, outcome: Outcome, mismatches: list[Mismatch]) -> None:
        self.statuses.add("differ")
        self.differing += 1
        step, facts = outcome.step, _facts(self.case, trial, outcome.step)
        floats = differentiable_in(step.named_arguments()) if step else ()
        found = []
        for mismatch in mismatches:
            difference = Difference(
                mismatch.aspect,
                mismatch.where,
                mismatch.detail,
                mode=step.mode if step else "as_built",
                dtype=dtype_name(trial.dtype_of(floats[0]) if floats else trial.default_dtype),
                python_raises=outcome.python.error is not None
                or mismatch.detail.startswith("Python raises"),
                is_fatal=outcome.lost is not None,
            )
            found.append(replace(difference, cause=self.explain(difference, facts)))
        causes = frozenset(difference.cause for difference in found)
        # Samples that Python refuses are counted apart: they must not crowd out the others.
        group = causes, found[0].python_raises
        self.kept[group] += 1
        if self.kept[group] <= (_KEPT_WITHOUT if None in causes else _KEPT_WITH_CAUSE):
            call, cpp_call = self.case.spell(trial, step, partial(show, trial))
            self.differences += [replace(item, call=call, cpp_call=cpp_call) for item in found]


def check(case: Case, worker: Worker, explain: Explain, blank: Result) -> Result:
    """Fills in `blank`, which names the case."""
    tally = _Tally(case, explain, worker.device)

    def runnable() -> Iterator[Trial]:
        for trial in case.trials():
            if isinstance(trial, Inexpressible):
                tally.inexpressible[trial.reason] = None
            # A device-side assert would spoil the device for the rest of the run.
            elif worker.device == "cpu" or not trial.is_risky:
                yield trial

    try:
        for trial, outcomes in run_trials(case, runnable(), worker):
            tally.add_trial(trial, outcomes)
    except WorkerLost:
        if "timeout" not in tally.statuses:
            raise

    worst: list[Status] = ["timeout", "crash", "differ"]
    status: Status = next((status for status in worst if status in tally.statuses), "agree")
    message, is_survey = "", blank.source == "derived"
    # A survey of an API lists what C++ cannot say; in any other case, that call went unchecked.
    if status == "agree" and tally.inexpressible and (not is_survey or not tally.samples):
        status, message = "absent", "; ".join(tally.inexpressible)
    elif not tally.samples and status == "agree":
        raise CaseError("No call ran on both sides. Give it at least one input that C++ can take.")
    if status == "agree" and not tally.proving:
        tally.notes["nothing is proven: no call gave numbers to compare"] = None
    if tally.shared_refusal and not is_survey:
        tally.notes[f"both sides refuse a call: {tally.shared_refusal}"] = None
    return replace(
        blank,
        status=status,
        message=message,
        samples=tally.samples,
        differences=tuple(tally.differences),
        distinct_samples=tally.distinct,
        proving_samples=tally.proving,
        differing_samples=tally.differing,
        notes=tuple(tally.notes),
        missing_options=case.missing_options,
        inexpressible=tuple(tally.inexpressible),
        unexercised_options=tally.coverage.gaps() if is_survey else (),
    )
