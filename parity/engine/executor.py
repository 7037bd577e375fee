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
from parity.judge.judge import Experience

Judged = tuple[Trial, list[Outcome]]


def run_trials(
    case: Case, trials: Iterable[Trial], backend: Backend, experience: Experience | None = None
) -> Generator[Judged]:
    """Raises WorkerLost after a timeout, since the time of the whole case is then spent."""
    dtype, remaining, judged_so_far = (
        torch.get_default_dtype(),
        iter(trials),
        experience or Experience(),
    )
    locate = case.policy.make_locator() if case.policy.make_locator else None
    waiting: deque[Trial] = deque()
    unsettled: list[TrialRun] = []

    def take() -> TrialRun | None:
        # Trials are made as they are needed, after others have set their own default dtype.
        torch.set_default_dtype(dtype)
        trial = waiting.popleft() if waiting else next(remaining, None)
        return TrialRun(case, trial, backend, judged_so_far, locate) if trial else None

    def settle(runs: Iterable[TrialRun]) -> Iterator[Judged]:
        for run in runs:
            outcomes = run.settle()
            waiting.extend(run.follow_ups)
            if outcomes:
                yield run.trial, outcomes

    def settle_all() -> Iterator[Judged]:
        yield from settle(unsettled)
        unsettled.clear()

    def play(runs: Iterator[TrialRun]) -> Iterator[Judged]:
        held_bytes = 0
        for run in runs:
            for outcome in run.play():
                yield run.trial, [outcome]
                del outcome
            if case.policy.may_keep_state and run.is_in_doubt:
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
