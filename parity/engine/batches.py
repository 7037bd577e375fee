"""Sends requests in batches, one batch ahead of Python. It has no say in any verdict.

Waking the worker for each call would cost more than most calls do.
"""

from __future__ import annotations

from collections.abc import Callable, Generator

from parity.core.model.errors import WorkerLost
from parity.engine.sides.cpp import CppSide
from parity.engine.sides.worker import Worker
from parity.engine.trial import TrialRun

_BATCH_STEPS, _BATCH_BYTES = 32, 1 << 20


def _batch(take: Callable[[], TrialRun | None]) -> list[TrialRun]:
    batch: list[TrialRun] = []
    steps = size = 0
    while steps < _BATCH_STEPS and size < _BATCH_BYTES and (run := take()):
        batch.append(run)
        steps += len(run.trial.steps) + (run.trial.construction is not None)
        size += sum(map(len, run.requests))
    return batch


def _hand_out(responses: list[bytes | WorkerLost], runs: list[TrialRun]) -> int:
    """How many of the runs were answered. A crash ends a batch."""
    for position, run in enumerate(runs):
        if not responses:
            return position
        assert isinstance(run.cpp, CppSide)
        run.cpp.receive(responses[: len(run.requests)])
        responses = responses[len(run.requests) :]
    return len(runs)


def in_batches(take: Callable[[], TrialRun | None]) -> Generator[TrialRun]:
    """Each run, once its side holds the answers that can be had ahead."""
    upcoming, answered = _batch(take), list[TrialRun]()
    worker: Worker | None = None
    try:
        while (running := upcoming) or answered:
            if requests := [request for run in running for request in run.requests]:
                assert isinstance(running[0].cpp, CppSide)
                worker = running[0].cpp.worker
                worker.submit(requests)
            yield from answered
            upcoming, answered = _batch(take), running
            if worker and requests:
                responses = worker.collect()
                count = _hand_out(responses, running)
                answered, upcoming = running[:count], running[count:] + upcoming
                if isinstance(last := responses[-1], WorkerLost) and last.timed_out:
                    yield from answered
                    raise last
    finally:
        if worker:
            worker.abandon()
