"""Runs the calls that we derive from a port's own: one again, second derivatives, variations."""

from __future__ import annotations

import math
import resource
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, nullcontext, suppress
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial
from typing import Any

import psutil

from parity.core.model.calls import Call
from parity.core.model.case import Case, Probe, Trial
from parity.core.model.errors import ParityError, WorkerLost
from parity.core.model.mismatch import Mismatch
from parity.core.model.observation import CONSTRUCTION, Observation, Outcome
from parity.core.system.forks import in_fork
from parity.core.values.snapshot import Snapshot
from parity.core.values.wire import Arguments
from parity.engine.executor import run_trials
from parity.engine.replay import Replayer
from parity.engine.sides.side import Backend
from parity.judge.doubt import plainly
from parity.judge.memory import compare_places
from parity.judge.random_rounding import RandomRounding
from parity.ports.vary.batches import is_taken_for_a_batch
from parity.ports.vary.boundaries import RUNS
from parity.ports.vary.kinks import neighbours
from parity.ports.vary.leniency import Reruns, real_mismatches, stays_in_range
from parity.ports.vary.variation import Variation, tensors_of
from parity.ports.vary.work import Work
from parity.report.wording import first_line

_SECONDS_ON_ODD_VALUES, _BYTES_ON_ODD_VALUES = 5, 2 << 30
_MOST_WORK, _TIMES_THE_USERS = 1 << 21, 4
_LARGEST_UNBOUNDED = 1 << 13  # elements, whose square still fits into memory


@dataclass
class Probed:
    """What came of one derived call."""

    trial: Trial
    outcomes: list[Outcome] = field(default_factory=list)  # of its steps
    refusal: str = ""  # of C++ alone
    harmless: list[Mismatch] = field(default_factory=list)

    @property
    def is_absent(self) -> bool:
        return any(each.cpp and each.cpp.absent for each in self.outcomes)

    @property
    def failure(self) -> Outcome | None:
        return next((each for each in self.outcomes if each.mismatches or each.lost), None)


class Prober:
    """Of one call that both sides have accepted."""

    def __init__(self, case: Case, backend: Backend, trial: Trial, first: Outcome) -> None:
        assert first.step and first.cpp and case.port
        self._case, self._backend, self._port = case, backend, case.port
        self._trial = replace(trial.from_step(first.index), is_sweep=False, is_repeat=False)
        self.step, self.python, self.cpp = first.step, first.python, first.cpp
        self.call = Call(self.step.args, self.step.kwargs)

    @property
    def has_effect(self) -> bool:
        """A call that shows none is there to change a state, which later cases may depend on."""
        given = map(Snapshot.of, Arguments(self._trial, self.step).originals)
        pairs = zip(given, self.python.arguments, strict=False)
        is_written = any(not old.tensor().equal(new.tensor()) for old, new in pairs)
        return self.python.output is not None or is_written or bool(self.python.written)

    def _trial_of(self, call: Call, probe: Probe) -> Trial:
        assert self._port.step_of
        step = replace(self._port.step_of(call), mode=self.step.mode)
        return replace(self._trial, steps=(step,), probe=probe)

    def _python_alone(self, call: Call, work: Work | None = None) -> Observation | None:
        def around(index: int) -> AbstractContextManager[Any]:
            return work if work and index != CONSTRUCTION else nullcontext()

        with suppress(ParityError):
            trial = self._trial_of(call, Probe())
            trial = replace(trial, steps=(replace(trial.steps[0], differentiate=()),))
            replay = Replayer(self._case, trial, self._backend.device)
            seen = dict(replay([0], around if work else plainly, backward=False)).get(0)
            return seen if seen and seen.error is None and not (work and work.is_too_much) else None
        return None

    @cached_property
    def _own_work(self) -> Work:
        self._python_alone(self.call, work := Work())
        return work

    @property
    def _most_work(self) -> int:
        return max(_MOST_WORK, _TIMES_THE_USERS * self._own_work.done)

    def accepts(self, call: Call) -> bool:
        return self._python_alone(call) is not None

    def is_valid(self, call: Call, variation: Variation, is_odd: bool) -> bool:
        """On odd values or sizes, an original may take all the time or memory there is."""
        work = Work(self._most_work if variation.start else math.inf)

        def asked() -> bool:
            seen = self._python_alone(call, work if is_odd or variation.start else None)
            if seen and variation.is_batch and not is_taken_for_a_batch(seen, self.python):
                return False
            if work.is_undefined and not self._own_work.is_undefined:
                return False
            # Such as the mean of no values. The user's own call may have an infinity on purpose.
            may_leave = is_odd or stays_in_range(self.python, variation)
            return bool(seen and (not may_leave or stays_in_range(seen, variation)))

        def bounded() -> bool:
            limit = psutil.Process().memory_info().data + _BYTES_ON_ODD_VALUES
            with suppress(ValueError):  # there is a lower one already
                resource.setrlimit(resource.RLIMIT_DATA, (limit, limit))
            return asked()

        is_large = variation.start and sum(t.numel() for t in tensors_of(call)) > _LARGEST_UNBOUNDED
        if (is_odd or is_large) and self._backend.device == "cpu":
            return in_fork(bounded, _SECONDS_ON_ODD_VALUES) is True
        return asked()

    def _outcomes(self, trial: Trial) -> Iterator[tuple[Trial, Outcome]]:
        self._backend.renew(False)
        with closing(run_trials(self._case, [trial], self._backend)) as judged:
            for ran, outcomes in judged:
                yield from ((ran, outcome) for outcome in outcomes if outcome.step)

    def _nearby(self, call: Call) -> list[Observation]:
        """None where Python refuses one, as at the edge of its domain."""
        if any(t.is_floating_point() and t.itemsize == 2 for t in tensors_of(call)):
            return []  # the nudge would be rounded away
        trials = (self._trial_of(each, Probe()) for each in neighbours(call))
        found = [Replayer(self._case, each, self._backend.device).step(0, True) for each in trials]
        taken = [seen for seen in found if seen and not seen.raised]
        return taken if len(taken) == len(found) else []

    def _rounded(self, trial: Trial) -> Iterator[Observation]:
        replay = Replayer(self._case, trial, self._backend.device)
        for seed in range(RUNS):
            yield from dict(replay([0], RandomRounding(seed).around, backward=False)).values()

    def run(
        self, trial: Trial, variation: Variation, compares_places: bool, reruns: Reruns
    ) -> Probed:
        probed = Probed(trial)
        try:
            for probed.trial, outcome in self._outcomes(trial):
                probed.outcomes.append(outcome)
        except WorkerLost as lost:
            if not any(outcome.lost for outcome in probed.outcomes):
                probed.outcomes.append(Outcome(trial.steps[0], Observation(), index=0, lost=lost))
        probed.outcomes.sort(key=lambda outcome: outcome.index)
        for outcome in probed.outcomes:
            if outcome.lost and outcome.lost.by_assert:
                probed.refusal, outcome.lost = str(outcome.lost), None
            if not ((cpp := outcome.cpp) and outcome.step):
                continue
            had_backward = not (outcome.python.raised or self.cpp.backward_error)
            refusal = cpp.absent or cpp.error or (had_backward and cpp.backward_error)
            probed.refusal = probed.refusal or first_line(refusal or "")[:200]
            outcome.mismatches = real_mismatches(outcome, variation, reruns)
            if compares_places and not outcome.mismatches:
                labels = Arguments(trial, outcome.step).labels
                for found, harms in compare_places(outcome.python, cpp, labels, outcome.index > 0):
                    (outcome.mismatches if harms else probed.harmless).append(found)
        if probed.failure:  # it may have damaged memory
            self._backend.renew(True)
        return probed

    def vary(self, call: Call, variation: Variation, compares_places: bool) -> Probed:
        trial = self._trial_of(call, Probe(variation.cotangents))
        reruns = Reruns(cache(partial(self._nearby, call)), partial(self._rounded, trial))
        return self.run(trial, variation, compares_places, reruns)

    def again(self, times: int, compares_places: bool = False, twice: bool = False) -> Probed:
        trial = replace(self._trial, steps=(self.step,) * times, probe=Probe(is_second_order=twice))
        return self.run(trial, Variation(""), compares_places, Reruns())
