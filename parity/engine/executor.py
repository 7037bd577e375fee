"""The one executor: it runs the trials of a case, and those that follow from them."""

from __future__ import annotations

from collections import deque
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing

import torch

from parity.core.model.case import Case, Trial
from parity.core.model.errors import WorkerLost
from parity.core.model.observation import Outcome
from parity.engine.batches import in_batches
from parity.engine.sides.side import Backend
from parity.engine.trial import HELD_BYTES, TrialRun
from parity.judge.judge import Magnitudes
from parity.ports.locate.locator import Locator

Judged = tuple[Trial, list[Outcome]]


def run_trials(case: Case, trials: Iterable[Trial], backend: Backend) -> Generator[Judged]:
    """Raises WorkerLost after a timeout, since the time of the whole case is then spent."""
    dtype, remaining, magnitudes = torch.get_default_dtype(), iter(trials), Magnitudes()
    locator = Locator()
    waiting: deque[Trial] = deque()
    unsettled: list[TrialRun] = []

    def take() -> TrialRun | None:
        # Trials are made as they are needed, after others have set their own default dtype.
        torch.set_default_dtype(dtype)
        trial = waiting.popleft() if waiting else next(remaining, None)
        return TrialRun(case, trial, backend, magnitudes, locator) if trial else None

    def settle(runs: Iterable[TrialRun]) -> Iterator[Judged]:
        for run in runs:
            outcomes = run.settle()
            waiting.extend(run.follow_ups)
            yield from [(run.trial, outcomes)] * bool(outcomes)

    def settle_all() -> Iterator[Judged]:
        yield from settle(unsettled)
        unsettled.clear()

    def play(runs: Iterator[TrialRun]) -> Iterator[Judged]:
        held_bytes = 0
        for run in runs:
            for outcome in run.play():
                yield run.trial, [outcome]
                del outcome
            # A user's function may keep a state, which a replay between its calls would change.
            if case.port and run.is_in_doubt:
                unsettled.append(run)
                held_bytes += run.held_bytes
            else:
                yield from settle([run])
            if run.timeout:
                raise run.timeout
            if held_bytes > HELD_BYTES:
                yield from settle_all()
                held_bytes = 0

    try:
        while True:
            with closing(in_batches(take)) as runs:
                yield from play(runs)
            yield from settle_all()
            if not waiting:
                return
    except WorkerLost:
        yield from settle_all()
        raise
    finally:
        torch.set_default_dtype(dtype)
