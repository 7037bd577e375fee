"""Runs trials in batches, with the C++ side one batch ahead of the Python side.

Waking the worker for each call would cost more than most calls do.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Generator, Iterable, Iterator
from dataclasses import replace

import torch

from parity.model.case import Case, Trial
from parity.model.errors import WorkerLost
from parity.run.gradients import with_possible_gradients
from parity.run.noise import excuse_noise
from parity.run.sweep import SweepRun
from parity.run.trial import Outcome, TrialRun
from parity.sides.worker import Worker

_BATCH_REQUESTS, _BATCH_BYTES = 32, 1 << 20


Run = TrialRun | SweepRun


def _made_under(dtype: torch.dtype, trials: Iterator[Trial]) -> Iterator[Trial]:
    """Trials are made as they are needed, after others have set their own default dtype."""
    while True:
        torch.set_default_dtype(dtype)
        if not (trial := next(trials, None)):
            return
        yield trial


def _batch(case: Case, waiting: deque[Trial], trials: Iterator[Trial], device: str) -> list[Run]:
    batch: list[Run] = []
    requests = size = 0
    while requests < _BATCH_REQUESTS and size < _BATCH_BYTES:
        if not (trial := waiting.popleft() if waiting else next(trials, None)):
            break
        batch.append((SweepRun if trial.is_sweep else TrialRun)(case, trial, device))
        requests += len(trial.steps) + (trial.construction is not None)
        size += sum(map(len, batch[-1].requests))
    return batch


def _judge(
    case: Case, run: Run, responses: list[bytes | WorkerLost], device: str
) -> tuple[list[Outcome], list[Trial]]:
    """The outcomes that count, and the trials that have to run because of them."""
    if isinstance(run, SweepRun):
        return run.judge(responses[0])
    # An earlier script may have damaged the worker's memory, so a crash has to show twice.
    is_crash = isinstance(responses[-1], WorkerLost) and not responses[-1].timed_out
    if is_crash and run.trial.is_script and not run.trial.has_crashed:
        return [], [replace(run.trial, has_crashed=True)]
    trial, outcomes = run.trial, run.judge(responses)
    if narrower := with_possible_gradients(case, trial, outcomes, device):
        return [], [narrower]
    excuse_noise(case, trial, outcomes, device)
    if trial.make_contiguous or all(outcome.is_conclusive for outcome in outcomes):
        return outcomes, []
    # The layout may explain why the random numbers differ. Without it, they have to agree.
    return [] if case.port else outcomes, [replace(trial, make_contiguous=True, is_repeat=True)]


def run_trials(
    case: Case, trials: Iterable[Trial], worker: Worker
) -> Generator[tuple[Trial, list[Outcome]]]:
    """Raises WorkerLost after a timeout, since the time of the whole case is then spent."""
    dtype, device = torch.get_default_dtype(), worker.device
    remaining = _made_under(dtype, iter(trials))
    waiting: deque[Trial] = deque()
    answered: list[tuple[Run, list[bytes | WorkerLost]]] = []
    upcoming = _batch(case, waiting, remaining, device)
    try:
        while upcoming or answered:
            if running := upcoming:
                worker.submit([request for run in running for request in run.requests])
            for run, responses in answered:
                outcomes, follow_ups = _judge(case, run, responses, device)
                waiting += follow_ups
                if outcomes:
                    yield run.trial, outcomes
            upcoming, answered = _batch(case, waiting, remaining, device), []

            responses = worker.collect() if running else []
            last = responses[-1] if responses else None
            for position, run in enumerate(running):
                if not responses:  # an earlier trial of the batch crashed
                    upcoming[:0] = running[position:]
                    break
                count = len(run.requests)
                answered.append((run, responses[:count]))
                del responses[:count]
            if isinstance(last, WorkerLost) and last.timed_out:
                for run, own in answered:
                    yield run.trial, _judge(case, run, own, device)[0]
                raise last
    finally:
        worker.abandon()
        torch.set_default_dtype(dtype)
