"""Asks the original alone about a derived call."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

from parity.core.model.calls import Call
from parity.core.model.case import Probe, Trial
from parity.core.model.errors import ParityError
from parity.core.model.notes import Omission
from parity.core.model.observation import Observation
from parity.core.system.forks import Death, in_fork
from parity.core.system.machine import limited_memory
from parity.core.system.watchdog import watchdog
from parity.core.values.snapshot import Snapshot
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


def _changed_in(seen: Observation, call: Call) -> list[Snapshot]:
    """The tensors that the call has written to, as they are now."""
    given = [Snapshot.of(tensor) for tensor in tensors_of(call)]
    return [now for now in seen.arguments if not any(old.placed_as(now) == now for old in given)]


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
        self.was_too_much = False  # work, for the last call that `is_valid` was asked about

    def _replayer(self, trial: Trial) -> Replayer:
        return Replayer(self._exam.case, trial, self._exam.backend.device)

    def run(self, call: Call, work: Work | None = None) -> Observation | None:
        """None if it refuses the call, or does more work than it may."""
        with suppress(ParityError):
            trial = self._trial_of(call, Probe())
            trial = replace(trial, steps=(replace(trial.steps[0], differentiate=()),))
            replay = self._replayer(trial)
            seen = dict(replay([0], work.around if work else plainly, backward=False)).get(0)
            if seen and seen.error is None and not (work and work.is_too_much):
                return seen
        return None

    @cached_property
    def own_work(self) -> Work:
        work = Work()
        self.run(self._own_call, work)
        return work

    @property
    def _most_work(self) -> int:
        return max(_MOST_WORK, _TIMES_THE_USERS * self.own_work.done)

    def run_briefly(self, call: Call) -> Observation | None:
        with limited_memory(_BYTES_ON_ODD_VALUES):
            return self.run(call, Work(self._most_work))

    def accepts(self, call: Call) -> bool:
        return self.run(call) is not None

    @cached_property
    def _own_alone(self) -> Observation | None:
        return self.run(self._own_call)

    def gives_the_same(self, call: Call, other: Call | None = None) -> bool:
        """Whether it returns and writes just what it does on the other call, or on the user's."""
        other = other or self._own_call
        own = self._own_alone if other is self._own_call else self.run_briefly(other)
        seen = self.run_briefly(call)
        if not (own and seen) or own.output != seen.output:
            return False
        return _changed_in(own, other) == _changed_in(seen, call)

    def _is_defined_on(self, call: Call, variation: Variation, work: Work | None) -> bool:
        seen = self.run(call, work)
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
        most = self._most_work
        work = Work(most * _ODD_VALUES_TAKE_LONGER if variation.has_odd_values else most)
        is_large = sum(tensor.numel() for tensor in tensors_of(call)) > _LARGEST_UNBOUNDED
        if self._exam.backend.device != "cpu" or not (variation.has_odd_values or is_large):
            is_defined = self._is_defined_on(call, variation, work)
            self.was_too_much = work.is_too_much
            return is_defined

        def bounded() -> tuple[bool, bool]:
            with limited_memory(_BYTES_ON_ODD_VALUES):
                return self._is_defined_on(call, variation, work), work.is_too_much

        # A call under a watcher gets so many times the time, which one that hangs need not have.
        answer = in_fork(bounded, (watchdog.seconds or _SECONDS_OUTSIDE_A_WORKER) / SLOWDOWN)
        if isinstance(answer, Death) and answer.timed_out:
            self._exam.tally.note(Omission.SLOW_VARIATION(text=variation.text))
        is_defined, self.was_too_much = (False, True) if isinstance(answer, Death) else answer
        return is_defined

    def nearby(self, call: Call, is_second_order: bool) -> list[Observation]:
        """Runs it on each side of every kink. At the edge of its domain, that gives nothing."""
        if any(t.is_floating_point() and t.itemsize == 2 for t in tensors_of(call)):
            return []  # the nudge would be rounded away
        marks = Probe(is_second_order=is_second_order)
        trials = (self._trial_of(each, marks) for each in neighbours(call))
        found = [self._replayer(trial).step(0, True) for trial in trials]
        taken = [seen for seen in found if seen and not seen.raised]
        return taken if len(taken) == len(found) else []

    def rounded(self, trial: Trial) -> Iterator[Observation]:
        return runs_near_boundaries(self._replayer(trial), 0, self._exam.case.checks.precision)
