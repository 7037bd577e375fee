"""Runs all the trials of a case, and sums them up in a result."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace

from parity.model.case import Case, Inexpressible, Trial
from parity.model.errors import CaseError, WorkerLost
from parity.model.result import Result, Status
from parity.report.tally import Explain, Tally
from parity.run.lockstep import run_in_lockstep
from parity.run.pipeline import run_trials
from parity.sides.worker import Worker

_MOST_CRASHES = 10  # of one port, since each costs a new worker


def _run(case: Case, worker: Worker, tally: Tally) -> None:
    def runnable() -> Iterator[Trial]:
        for trial in case.trials():
            if isinstance(trial, Inexpressible):
                tally.add_inexpressible(trial.reason)
            # A kernel that only Python reaches could spoil the device for the rest of the run.
            elif worker.device == "cpu" or not (trial.is_risky and case.checks.gradients):
                yield trial

    runner = run_in_lockstep if case.port and case.port.kind != "function" else run_trials
    with closing(runner(case, runnable(), worker)) as judged:
        for trial, outcomes in judged:
            tally.add_trial(trial, outcomes)
            del outcomes  # the next step may check that this one's tensors are gone
            if case.port and tally.crashes == _MOST_CRASHES:
                tally.notes[f"the calls after crash {_MOST_CRASHES} were not run"] = None
                return
            if case.port and case.port.kind == "trace" and tally.differing:
                return


def _shrink(case: Case, worker: Worker, tally: Tally) -> None:
    """Puts the simplest call that differs ahead of those that were drawn."""

    def judged(trial: Trial) -> Tally:
        alone = Tally(case, tally.explain, worker.device)
        _run(replace(case, trials=lambda: [trial]), worker, alone)
        return alone

    assert case.port and case.port.shrink
    if simplest := case.port.shrink(lambda trial: bool(judged(trial).differing)):
        tally.differences = list(dict.fromkeys([*judged(simplest).differences, *tally.differences]))


def check(case: Case, worker: Worker, explain: Explain, blank: Result) -> Result:
    """Fills in `blank`, which names the case."""
    tally = Tally(case, explain, worker.device)
    try:
        _run(case, worker, tally)
        if case.port and case.port.shrink and tally.statuses == {"differ"}:
            _shrink(case, worker, tally)
    except WorkerLost:
        if not tally.statuses:
            raise
    if tally.crashes:  # with other luck, the same fault damages memory and goes on
        worker.stop()

    worst: list[Status] = ["timeout", "crash", "differ"]
    status: Status = next((status for status in worst if status in tally.statuses), "agree")
    message, is_survey = "", blank.source == "derived"
    # A survey of an API lists what C++ cannot say; in any other case, that call went unchecked.
    if status == "agree" and tally.inexpressible and (not is_survey or not tally.samples):
        status, message = "absent", "; ".join(tally.inexpressible)
    elif not tally.samples and status == "agree":
        raise CaseError("No call ran on both sides. Give it at least one input that C++ can take.")
    if status == "agree" and case.port and tally.inconclusive:
        status = "skipped"
        message = (
            f"in {tally.inconclusive} of {tally.samples} calls both sides drew random numbers and "
            "got other values, which proves nothing; no call is known to differ"
        )
    elif status == "agree" and case.port and not tally.returned:
        raise CaseError(
            f"Both sides refuse every call, so nothing was checked: {tally.shared_refusal}"
        )
    elif status == "agree" and not tally.proving:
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
        layers=tally.layers,
        aspects=tuple(sorted(tally.aspects | ({"output", "refusal"} if tally.proving else set()))),
        missing_options=case.missing_options,
        inexpressible=tuple(tally.inexpressible),
        unexercised_options=tally.coverage.gaps() if is_survey else (),
    )
