"""Runs all the trials of a case, and sums them up in a result."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path

from parity.core.model.case import Case, Inexpressible, Trial
from parity.core.model.errors import CaseError, WorkerLost
from parity.core.model.observation import Outcome
from parity.core.model.result import Result
from parity.engine.executor import run_trials
from parity.engine.sides.side import Backend
from parity.engine.tally import Tally
from parity.ports.checks.second_look import SecondLook
from parity.ports.locate.changes import Changed
from parity.ports.suspects import suspects
from parity.ports.vary.fresh import with_fresh_inputs
from parity.report.differences import Explain, differences_in

_MOST_CRASHES = 10  # of one port, since each costs a new worker


def _run(case: Case, backend: Backend, tally: Tally, raises_a_crash: bool = False) -> None:
    def runnable() -> Iterator[Trial]:
        postponed = []
        for trial in case.trials():
            if isinstance(trial, Inexpressible):
                tally.add_inexpressible(trial.reason)
            # After an assert, the others would wait for a new worker.
            elif trial.may_crash and backend.device != "cpu":
                postponed.append(trial)
            else:
                yield trial
        yield from postponed

    with closing(run_trials(case, runnable(), backend)) as judged:
        for trial, outcomes in judged:
            if raises_a_crash and (lost := outcomes[-1].lost) and lost.is_crash_of_cpp:
                raise lost
            tally.add_trial(trial, outcomes)
            del outcomes  # the next step may check that this one's tensors are gone
            if case.port and tally.crashes >= _MOST_CRASHES:
                tally.notes[f"the calls after crash {_MOST_CRASHES} were not run"] = None
                return


def _shrink(case: Case, backend: Backend, explain: Explain, tally: Tally) -> None:
    """Puts the simplest call that differs ahead of those that were drawn."""

    def judged(trial: Trial) -> Tally:
        alone = Tally(case, explain, backend.device)
        _run(replace(case, trials=lambda: [trial]), backend, alone)
        return alone

    assert case.port and case.port.shrink
    if simplest := case.port.shrink(lambda trial: bool(judged(trial).differing)):
        tally.derived.append(simplest)
        tally.differences = list(dict.fromkeys([*judged(simplest).differences, *tally.differences]))


def _prove(case: Case, backend: Backend, explain: Explain, tally: Tally) -> None:
    """Runs the whole case again with the changes to Python, and then a fresh input."""
    altered = Changed(tuple(tally.changes.values()))

    def agreeing_calls(trials: Iterable[Trial | Inexpressible]) -> int:
        changed = [replace(t, altered=altered) for t in trials if isinstance(t, Trial)]
        again = Tally(case, explain, backend.device)
        with suppress(CaseError, WorkerLost):
            _run(replace(case, trials=lambda: changed), backend, again)
            is_clean = not (again.statuses or again.evidence.excuses["random_draws"])
            return again.samples * (is_clean and again.evidence.proving > 0)
        return 0

    fresh = tally.first_differing and with_fresh_inputs(tally.first_differing)
    if fresh and (count := agreeing_calls(case.trials())) and agreeing_calls([fresh]):
        tally.mark_as_proven(count)


def _unseen_runtime(tally: Tally) -> str:
    """That of an exported model which differs, if it has hidden the place."""
    cpp = tally.first_wrong and tally.first_wrong[1].cpp
    is_located = any(difference.python_line for difference in tally.differences)
    return cpp.runtime if cpp and cpp.is_flat and not is_located else ""


def _look_again(case: Case, backend: Backend, tally: Tally, seconds: float) -> None:
    look = SecondLook(case, backend, tally, seconds)
    if reviewed := next(iter(tally.agreeing), tally.first_wrong):
        alone = reviewed[0].from_step(reviewed[1].index)
        tally.notes.update(dict.fromkeys(backend.review(case, alone)))
    if not tally.statuses:
        look.search()
    elif runtime := _unseen_runtime(tally):
        tally.notes[f"{runtime} does not show the values of its layers, so none can be named"] = (
            None
        )
    elif tally.first_wrong and not any(
        d.diagnosis and d.diagnosis.proven for d in tally.differences
    ):
        look.explain(*tally.first_wrong)


def check(
    case: Case,
    backend: Backend,
    explain: Explain,
    blank: Result,
    raises_a_crash: bool = False,
    afterwards: Callable[[Result, Tally], Result] = lambda result, _: result,
    own_files: Iterable[Path] = (),
) -> Result:
    """With `raises_a_crash`, the first crash of C++ ends it, and is not yet blamed on the case."""

    def is_expected(trial: Trial, outcome: Outcome) -> bool:
        return all(found.cause for _, found in differences_in(case, trial, outcome, explain))

    case = replace(case, is_expected=is_expected if blank.source == "derived" else None)
    tally = Tally(case, explain, backend.device)
    try:
        started = time.monotonic()
        _run(case, backend, tally, raises_a_crash)
        seconds = time.monotonic() - started
        if case.port and case.port.shrink and tally.statuses == {"differ"}:
            _shrink(case, backend, explain, tally)
        if tally.changes and tally.statuses == {"differ"}:
            _prove(case, backend, explain, tally)
        if case.port:
            _look_again(case, backend, tally, seconds)
    except WorkerLost as lost:
        if not tally.statuses or (raises_a_crash and lost.is_crash_of_cpp):
            raise
    result = tally.result(blank)
    if case.port and case.project.libtorch and not case.port.built and tally.first_differing:
        met = suspects(case, tally.first_differing, backend.device, result.differences, own_files)
        result = replace(result, suspects=met)
    return afterwards(result, tally)
