"""Asks the original alone about a derived call."""

from __future__ import annotations

import resource
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

import psutil

from parity.core.model.calls import Call
from parity.core.model.case import Probe, Trial
from parity.core.model.errors import ParityError
from parity.core.model.notes import Omission
from parity.core.model.observation import CONSTRUCTION, Observation
from parity.core.system.forks import Death, in_fork
from parity.core.system.watchdog import watchdog
from parity.engine.examination import Examination
from parity.engine.replay import Replayer
from parity.engine.sides.python import SLOWDOWN
from parity.judge.doubt import plainly
from parity.judge.integers import runs_near_boundaries
from parity.judge.leniency import has_nan, is_finite
from parity.ports.vary.batches import is_taken_for_a_batch
from parity.ports.vary.kinks import neighbours
from parity.ports.vary.variation import Variation, tensors_of
from parity.ports.vary.work import Work

_BYTES_ON_ODD_VALUES = 2 << 30
_SECONDS_OUTSIDE_A_WORKER = 60
_MOST_WORK, _TIMES_THE_USERS = 1 << 21, 4
_ODD_VALUES_TAKE_LONGER = 16  # times, as an iteration does that converges slowly
_LARGEST_UNBOUNDED = 1 << 13  # elements, whose square still fits into memory


def _stays_in_range(python: Observation, variation: Variation) -> bool:
    """Where the original itself overflows or gives up, it says nothing about the port."""
    results = python.output, list(python.arguments)
    if variation.has_infinity:
        return not has_nan(results)
    return variation.has_nan or is_finite(results)


class OriginalAlone:
    """`own_call` is the user's, from which the others are derived, and `own` is what it gave."""

    def __init__(
        self,
        exam: Examination,
        trial_of: Callable[[Call, Probe], Trial],
        own_call: Call,
        own: Observation,
    ) -> None:
        self._exam, self._trial_of, self._own_call, self._own = exam, trial_of, own_call, own

    def _replayer(self, trial: Trial) -> Replayer:
        return Replayer(self._exam.case, trial, self._exam.backend.device)

    def _run(self, call: Call, work: Work | None = None) -> Observation | None:
        """None if it refuses the call, or does more work than it may."""

        def around(index: int) -> AbstractContextManager[Any]:
            return work if work and index != CONSTRUCTION else nullcontext()

        with suppress(ParityError):
            trial = self._trial_of(call, Probe())
            trial = replace(trial, steps=(replace(trial.steps[0], differentiate=()),))
            replay = self._replayer(trial)
            seen = dict(replay([0], around if work else plainly, backward=False)).get(0)
            if seen and seen.error is None and not (work and work.is_too_much):
                return seen
        return None

    @cached_property
    def own_work(self) -> Work:
        work = Work()
        self._run(self._own_call, work)
        return work

    def accepts(self, call: Call) -> bool:
        return self._run(call) is not None

    def _is_defined_on(self, call: Call, variation: Variation, work: Work | None) -> bool:
        seen = self._run(call, work)
        if not seen or (variation.is_batch and not is_taken_for_a_batch(seen, self._own)):
            return False
        if work and work.is_undefined and not self.own_work.is_undefined:
            return False
        # Such as the mean of no values. The user's own call may have an infinity on purpose.
        may_leave = variation.has_odd_values or _stays_in_range(self._own, variation)
        return not may_leave or _stays_in_range(seen, variation)

    def is_valid(self, call: Call, variation: Variation) -> bool:
        """On odd values or sizes, an original may take all the time or memory there is."""
        if not (variation.has_odd_values or variation.start):
            return self._is_defined_on(call, variation, None)
        most = max(_MOST_WORK, _TIMES_THE_USERS * self.own_work.done)
        work = Work(most * _ODD_VALUES_TAKE_LONGER if variation.has_odd_values else most)
        is_large = sum(tensor.numel() for tensor in tensors_of(call)) > _LARGEST_UNBOUNDED
        if self._exam.backend.device != "cpu" or not (variation.has_odd_values or is_large):
            return self._is_defined_on(call, variation, work)

        def bounded() -> bool:
            limit = psutil.Process().memory_info().data + _BYTES_ON_ODD_VALUES
            with suppress(ValueError):  # there is a lower one already
                resource.setrlimit(resource.RLIMIT_DATA, (limit, limit))
            return self._is_defined_on(call, variation, work)

        # A call under a watcher gets so many times the time, which one that hangs need not have.
        answer = in_fork(bounded, (watchdog.seconds or _SECONDS_OUTSIDE_A_WORKER) / SLOWDOWN)
        if isinstance(answer, Death) and answer.timed_out:
            self._exam.tally.note(Omission.SLOW_VARIATION(text=variation.text))
        return answer is True

    def nearby(self, call: Call) -> list[Observation]:
        """Runs it on each side of every kink. At the edge of its domain, that gives nothing."""
        if any(t.is_floating_point() and t.itemsize == 2 for t in tensors_of(call)):
            return []  # the nudge would be rounded away
        trials = (self._trial_of(each, Probe()) for each in neighbours(call))
        found = [self._replayer(trial).step(0, True) for trial in trials]
        taken = [seen for seen in found if seen and not seen.raised]
        return taken if len(taken) == len(found) else []

    def rounded(self, trial: Trial) -> Iterator[Observation]:
        return runs_near_boundaries(self._replayer(trial), 0, self._exam.case.checks.precision)
