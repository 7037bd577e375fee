"""Runs a case's own calls, then the checks of its plan, and then what explains a failure."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Protocol

from parity.core.model.case import Case, Inexpressible, Trial
from parity.core.model.errors import WorkerLost
from parity.core.model.notes import Note, Omission
from parity.core.model.observation import Outcome
from parity.core.model.result import Result, Waiver
from parity.engine.executor import Judged, run_trials
from parity.engine.sides.side import Backend
from parity.engine.tally import Tally
from parity.judge.judge import Experience
from parity.judge.precedents import Precedents
from parity.report.differences import Explain, differences_in

_MOST_CRASHES = 10  # among the many calls of one case, since each costs a new worker


class Check(Protocol):
    """Runs trials of its own, and adds what they show to the tally under its name."""

    @property
    def name(self) -> Waiver | None:
        """None if what it finds counts against the case's own calls."""

    def run(self, exam: Examination) -> None: ...


@dataclass(frozen=True)
class Plan:
    """It follows from the case alone, never from a clock or from the number of cores."""

    checks: Sequence[Check] = ()
    # These see the case's own calls as they are judged, and keep what the checks start from.
    watchers: Sequence[Callable[[Trial, list[Outcome]], None]] = ()


class Examination:
    """One case on one backend."""

    def __init__(self, case: Case, backend: Backend, explain: Explain) -> None:
        self.case, self.backend, self._explain = case, backend, explain
        self.tally = Tally(case, explain, backend.device)
        self._precedents = Precedents()

    def of_other_trials(self, trials: Iterable[Trial]) -> Examination:
        """A new one, in which these stand for the case's own calls."""
        return Examination(replace(self.case, trials=lambda: trials), self.backend, self._explain)

    def judge(self, trials: Iterable[Trial]) -> Generator[Judged]:
        experience = Experience(precedents=self._precedents)
        with closing(run_trials(self.case, trials, self.backend, experience)) as judged:
            yield from judged

    def _own_trials(self) -> Iterator[Trial]:
        postponed = []
        for trial in self.case.trials():
            if isinstance(trial, Inexpressible):
                self.tally.add_inexpressible(trial.reason)
            # After an assert, the others would wait for a new worker.
            elif trial.may_crash and self.backend.device != "cpu":
                postponed.append(trial)
            else:
                yield trial
        yield from postponed

    def run(self, plan: Plan, raises_a_crash: bool = False) -> None:
        """The checks follow only if the case's own calls have shown no fault."""
        with closing(self.judge(self._own_trials())) as judged:
            for trial, outcomes in judged:
                if raises_a_crash and (lost := outcomes[-1].lost) and lost.is_crash_of_cpp:
                    raise lost
                self.tally.add_trial(trial, outcomes)
                for watch in plan.watchers:
                    watch(trial, outcomes)
                del outcomes  # the next step may check that this one's tensors are gone
                if self.case.policy.may_be_large and self.tally.crashes >= _MOST_CRASHES:
                    self.tally.note(Omission.AFTER_CRASHES(count=_MOST_CRASHES))
                    break
        if not self.tally.harms:
            for each in plan.checks:
                each.run(self)
                if self.tally.has_fault_of(None):
                    break


def check(
    case: Case,
    backend: Backend,
    explain: Explain,
    blank: Result,
    raises_a_crash: bool = False,
    notes: Sequence[Note] = (),
    afterwards: Callable[[Result, Examination], Result] = lambda result, _: result,
) -> Result:
    """Fills in `blank`, which names the case. `notes` are what is known of it beforehand.

    With `raises_a_crash`, the first crash of C++ ends it, and is not yet blamed on the case.
    """

    def is_expected(trial: Trial, outcome: Outcome) -> bool:
        return all(found.cause for _, found in differences_in(case, trial, outcome, explain))

    case = replace(case, is_expected=is_expected if blank.source == "derived" else None)
    exam, policy = Examination(case, backend, explain), case.policy
    exam.tally.note(*notes)
    try:
        exam.run(policy.plan(case) if policy.plan else Plan(), raises_a_crash)
        if exam.tally.harms and policy.explain:
            policy.explain(exam)
    except WorkerLost as lost:
        # A fault that has been found stands, whatever happens afterwards.
        if not exam.tally.harms or (raises_a_crash and lost.is_crash_of_cpp):
            raise
    return afterwards(exam.tally.result(blank), exam)
