"""The one judge: it compares each step, and applies the excuses that the trial opts into."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from parity.core.model.case import Case, Step, Trial
from parity.core.model.errors import WorkerLost
from parity.core.model.mismatch import Inexact, Mismatch
from parity.core.model.notes import Remark
from parity.core.model.observation import Answer, Observation, Outcome
from parity.core.system.watchdog import watchdog
from parity.core.values.dressing import dressed, normalized
from parity.judge.compare import compare_construction, compare_step, misplaced_tensors
from parity.judge.doubt import Doubts, Replay
from parity.judge.draws import Layouts, excuse_draws
from parity.judge.gradients import (
    excuse_no_gradients,
    excuse_no_second_derivative,
    excuse_unpaired_gradients,
)
from parity.judge.integers import excuse_rounded_integers, may_be_rounded
from parity.judge.memory import overruns
from parity.judge.precedents import Precedents
from parity.judge.rounding import excuse_rounding
from parity.judge.signs import hint_at_signs
from parity.judge.suggesting import suggest_precision
from parity.judge.ties import hint_at_ties
from parity.judge.uninitialised import excuse_uninitialised


@dataclass
class Experience:
    """What the judge carries from one trial of a case to the next."""

    precedents: Precedents = field(default_factory=Precedents)
    has_suggested: bool = False  # a precision, which takes further runs


def _problem(error: Exception) -> str:
    return f"{type(error).__name__}: {error}"


class Judge:
    """Compares the steps of one trial."""

    def __init__(self, case: Case, trial: Trial, device: str, experience: Experience) -> None:
        self._case, self._trial, self._device = case, trial, device
        self._experience, self._precedents = experience, experience.precedents
        self._drawn: dict[int, Layouts] = {}

    def compare(
        self, index: int, step: Step | None, python: Answer, cpp: Answer, labels: Sequence[str] = ()
    ) -> Outcome:
        """`labels` names the tensors that Python was passed."""
        if isinstance(python, WorkerLost):
            return Outcome(step, Observation(), None, index, lost=python)
        if isinstance(cpp, WorkerLost):
            return Outcome(step, python, None, index, lost=cpp)
        outcome = Outcome(step, python, cpp, index)
        if cpp.hazard:
            outcome.findings.add(Mismatch("output", "", cpp.hazard))
            return outcome
        if cpp.absent is not None:
            return outcome
        # Such an error is for the wrong reason, so a refusal of the other side is no agreement.
        if self._case.policy.is_hand_written and (found := list(misplaced_tensors(python, cpp))):
            outcome.findings.add(*found)
        elif step is None:
            outcome.findings.add(*compare_construction(python, cpp, self._case.checks))
        else:
            self._compare_call(outcome, labels)
        return outcome

    def _compare_call(self, outcome: Outcome, labels: Sequence[str]) -> None:
        python, cpp, step, checks = outcome.python, outcome.cpp, outcome.step, self._case.checks
        assert cpp and step
        raw = cpp.output
        outcome.findings.add(*overruns(cpp))
        if checks.normalize and python.returned and cpp.error is None:
            try:
                with watchdog:
                    cpp.adapt(normalized(checks.normalize, cpp.output, python.original))
            except Exception as error:
                fact = Remark.NORMALIZE_RAISES(error=_problem(error))
                outcome.findings.add(Mismatch("output", "", fact))
                return
        if self._trial.probe and not self._trial.probe.is_compared:
            return
        if python.drew and cpp.drew:
            self._drawn[outcome.index] = cpp.draws if python.generators == cpp.generators else None
        outcome.notes += cpp.roles.notes
        if python != cpp:
            outcome.findings.add(*compare_step(python, cpp, labels, checks, step.cpp_names))
            for mismatch in outcome.mismatches:
                if hint := cpp.roles.hints.get(mismatch.path):
                    outcome.findings.describe(mismatch, hint)
            if self._trial.probe and self._trial.probe.is_second_order:
                excuse_no_second_derivative(outcome)
            elif "no_gradients" in self._trial.excuses:
                excuse_no_gradients(outcome)
            if checks.normalize:
                excuse_unpaired_gradients(outcome)
        # Most steps of a trace return nothing.
        is_silent = self._trial.is_trace and python.output is None
        if python.error is None and cpp.error is None and not is_silent:
            for invariant in checks.invariants:
                outcome.findings.add(*_breaches(invariant, python, raw))

    def is_certain(self, outcome: Outcome) -> bool:
        """Whether it has a mismatch that neither rounding nor random draws can excuse."""
        is_port, declared = self._case.policy.is_hand_written, self._case.checks.precision
        return any(
            not (isinstance(mismatch.fact, Inexact) or (mismatch.path and self._drawn))
            and not (is_port and may_be_rounded(outcome, mismatch, declared))
            for mismatch in outcome.mismatches
        )

    def settle(self, doubts: Doubts, replay: Replay, locate: Callable[[Doubts], None]) -> None:
        """Applies the excuses that need more runs of Python. `locate` explains what remains."""
        case, trial = self._case, self._trial
        if trial.probe:
            for outcome in doubts.values():
                self._precedents.apply(outcome)
        # Without the user's own tolerances, values are `Inexact` until this has judged them.
        excuse_rounding(case, trial, doubts, replay, self._device)
        if case.policy.plan:
            for outcome in doubts.values():
                self._precedents.remember(outcome)
        if "uninitialised_memory" in trial.excuses:
            excuse_uninitialised(doubts, replay)
        if "random_draws" in trial.excuses:
            excuse_draws(doubts, replay, self._drawn, self._device, trial.construction is not None)
        if case.policy.is_hand_written:
            excuse_rounded_integers(doubts, replay, case.checks.precision)
        locate(doubts)
        if case.policy.is_hand_written:
            hint_at_ties(doubts, replay)
            hint_at_signs(doubts, replay)
            if not (trial.probe or trial.altered or self._experience.has_suggested):
                self._experience.has_suggested = suggest_precision(case, doubts, replay)


def _breaches(
    invariant: Callable[[Any], object], python: Observation, cpp_output: Any
) -> Iterator[Mismatch]:
    name = getattr(invariant, "__name__", repr(invariant))
    for side, output in (("Python", python.raw_output), ("C++", cpp_output)):
        try:
            with watchdog:
                answer = invariant(dressed(output, python.original))
            if answer:
                continue
            topic = Remark.INVARIANT_RETURNS_NONE if answer is None else Remark.INVARIANT_UNMET
            fact = topic(side=side, name=name)
        except Exception as error:
            fact = Remark.INVARIANT_RAISES(side=side, name=name, error=_problem(error))
        yield Mismatch("output", "", fact)
