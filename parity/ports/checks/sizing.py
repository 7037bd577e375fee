"""The check that tries other sizes, where the inputs or the calls are a function of sizes."""

from __future__ import annotations

from contextlib import closing
from dataclasses import dataclass, replace
from itertools import product
from typing import Protocol

from parity.core.model.calls import Call
from parity.core.model.case import Probe, Step, Trial
from parity.core.model.errors import ParityError, SizesRefused
from parity.core.model.notes import Omission
from parity.core.model.result import Waiver
from parity.engine.examination import Examination
from parity.engine.replay import Replayer, python_side
from parity.engine.sides.asserts import fingerprint
from parity.engine.tally import Provenance
from parity.judge.leniency import DerivedInput, is_finite
from parity.ports.checks.own_calls import OwnCalls
from parity.ports.checks.prober import Probed, Prober, are_same, probe
from parity.ports.checks.trying import report_failure, report_pass, try_variation
from parity.ports.reach.follower import Reach, asks_for_sizes
from parity.ports.reach.suggestions import suggestions
from parity.ports.vary import search
from parity.ports.vary.configuration import configured_integers
from parity.ports.vary.search import Ladder, Rank, SizeSearch
from parity.ports.vary.shrinking import smallest_sizes
from parity.ports.vary.sized import Sized, Sizes, spelled
from parity.ports.vary.sizes import MOST_ELEMENTS
from parity.ports.vary.variation import Variation, tensors_of
from parity.ports.vary.work import Work

_FEW_NAMES = 3
_TIMES_THE_USERS = 4
_BEYOND_16_BITS, _LARGEST_UNSEEN = (1 << 16) + 1, 4096
# Of C++, in one trial. Past that, no larger sizes are tried.
_MOST_BLOCKS, _BLOCKS_OF_A_STEP = 1 << 20, 1 << 11
# Of one trace, in `Work`. A step counts even if it runs no operator.
_MOST_OF_A_TRACE, _OF_A_STEP, _LONGEST_TRACES = 1 << 24, 1500, 1.5


class _Subject(Protocol):
    """A call, or a trace, that can be made at any sizes."""

    @property
    def trial(self) -> Trial: ...

    @property
    def ladder(self) -> Ladder: ...

    def at(self, sizes: Sizes) -> Probed:
        """Raises SizesRefused if the function or the original does not take them."""

    def report(self, sizes: Sizes, found: Probed) -> None: ...


def _elements(call: Call) -> int:
    return max((tensor.numel() for tensor in tensors_of(call)), default=0)


class _Call:
    def __init__(self, prober: Prober, sized: Sized, reach: Reach, is_costly: bool) -> None:
        self._reach = reach
        self._prober, self._sized, self._is_costly = prober, sized, is_costly
        self._most_elements = max(MOST_ELEMENTS, _TIMES_THE_USERS * _elements(prober.call))
        self.trial = prober.trial
        usual = search.OF_A_CALL if len(sized.defaults) <= _FEW_NAMES else search.OF_MANY_NAMES
        self.ladder = search.OF_A_LARGE_CASE if is_costly else usual

    def at(self, sizes: Sizes) -> Probed:
        call = self._sized.call_at(sizes)
        if _elements(call) > self._most_elements:
            raise SizesRefused(is_too_large=True)
        probed = try_variation(self._prober, Variation("", start=call), call)
        # A pointer has one dtype and no strides, which is no news.
        if not probed or (self._prober.cpp.took_pointers and probed.absent):
            raise SizesRefused(is_too_large=not probed and self._prober.original.was_too_much)
        if not (probed.failure or probed.absent or probed.refusal):
            self._prober.keep_size(Variation("", start=call))
        return probed

    def report(self, sizes: Sizes, found: Probed) -> None:
        variation = Variation("", start=self._sized.call_at(sizes))
        report_failure(self._prober, "size", variation, found, self._reach, self._is_costly)


class _Trace:
    def __init__(
        self, exam: Examination, own: Trial, sized: Sized, reach: Reach, is_large: bool
    ) -> None:
        self._exam, self._sized, self._reach, self.trial = exam, sized, reach, own
        work = Work()
        self._own_returns = self._returns(own, work)
        self._most = max(_MOST_OF_A_TRACE, _TIMES_THE_USERS * work.done)
        self._work_left = _LONGEST_TRACES * self._most
        self.ladder = search.OF_A_LARGE_CASE if is_large else search.OF_A_TRACE

    def _returns(self, trial: Trial, work: Work) -> list[bool]:
        """Runs the original alone, and tells of each step whether it gave a finite result."""
        work.done += _OF_A_STEP * len(trial.steps)
        replay = Replayer(self._exam.case, trial, self._exam.backend.device)
        returns = []
        if not work.is_too_much:
            for _, seen in replay(range(len(trial.steps)), work.around):
                if work.is_too_much:
                    break
                returns.append(seen.error is None and is_finite(seen.output))
        return returns

    def _steps_at(self, sizes: Sizes) -> tuple[Step, ...]:
        port = self._exam.case.port
        assert port and port.steps_of
        try:
            return tuple(port.steps_of(self._sized.at(sizes)))
        except SizesRefused:
            raise
        except ParityError as error:  # such as no calls at all
            raise SizesRefused(is_too_large=False) from error

    def _has_agreed(self, steps: tuple[Step, ...], failed: Probed) -> bool:
        """Whether they are just the start of that trace, short of the call that differs."""
        if not (failed.failure and len(steps) <= failed.failure.index):
            return False
        start = replace(failed.trial, steps=failed.trial.steps[: len(steps)])
        return fingerprint(start) == fingerprint(replace(start, steps=steps))

    def _trial_of(self, steps: tuple[Step, ...]) -> Trial:
        port = self._exam.case.port
        assert port
        uncompiled = {step.method for step in steps} - {step.method for step in self.trial.steps}
        if uncompiled and not port.built:
            self._exam.tally.note(Omission.OTHER_METHOD(name=min(uncompiled)))
            raise SizesRefused(is_too_large=False)
        trial = replace(self.trial, steps=steps, probe=Probe(is_variation=True))
        work = Work(min(self._most, self._work_left))
        returns = self._returns(trial, work)
        self._work_left -= work.done if returns else 0
        # The user's own calls may have a refusal or an infinity on purpose.
        if len(returns) < len(steps) or (all(self._own_returns) and not all(returns)):
            raise SizesRefused(work.is_too_much)
        return trial

    def _is_steady(self, probed: Probed) -> bool:
        again, device = probe(self._exam, probed.trial), self._exam.backend.device
        pairs = zip(probed.outcomes, again.outcomes, strict=False)
        return all(are_same(a.python, b.python, device) for a, b in pairs if a.cpp and b.cpp)

    def at(self, sizes: Sizes) -> Probed:
        try:
            probed = probe(self._exam, self._trial_of(self._steps_at(sizes)), DerivedInput())
        except SizesRefused as refused:
            if refused.is_too_large:
                self._exam.tally.note(Omission.LONGER_TRACES())
            raise
        if probed.failure and not probed.failure.lost and not self._is_steady(probed):
            self._exam.tally.note(Omission.STATEFUL_ORIGINAL())
            raise SizesRefused(is_too_large=False)
        return probed

    def report(self, sizes: Sizes, found: Probed) -> None:
        exam, failing = self._exam, [found]

        def fails(smaller: Sizes) -> bool:
            try:
                steps = self._steps_at(smaller)
                if self._has_agreed(steps, failing[-1]):
                    return False
                probed = probe(exam, self._trial_of(steps), DerivedInput())
            except SizesRefused:
                return False
            if is_same := probed.fails_as(found):
                failing.append(probed)
            return is_same

        if "size" not in exam.case.checks.allow and not found.has_timed_out:
            self._work_left = _LONGEST_TRACES * self._most
            # A trace mostly fails again if it ends at the call that differs.
            first_try = found.failure.index + 1 if found.failure else 0
            sizes = smallest_sizes(sizes, self._sized.defaults, fails, first_try)
            marks = Probe(is_variation=True, is_located=True)
            if found.can_be_located:
                located = probe(exam, replace(failing[-1].trial, probe=marks), DerivedInput())
                failing.append(located if located.fails_as(found) else failing[-1])
            if failure := failing[-1].failure:
                self._reach.explain(exam, failing[-1].trial, failure)
        exam.tally.variations["differ"] += 1
        failing[-1].report(exam, Provenance("size", spelled(sizes)))


def _configured(exam: Examination, trial: Trial) -> list[int]:
    with closing(python_side(exam.case, trial, exam.backend.device)) as side:
        if trial.construction:
            side.construct()
        return configured_integers(side.subject)


@dataclass(frozen=True)
class NamedSizes:
    """Tries sizes up to the first that fail, and reports the smallest that fail in that way."""

    calls: OwnCalls
    reach: Reach
    sized: Sized
    name: Waiver = "size"

    def run(self, exam: Examination) -> None:
        subjects: list[_Subject] = [
            _Call(prober, self.sized, self.reach, self.calls.is_costly(prober))
            for prober in self.calls.steady(exam)
            if not prober.is_unsteady
        ]
        if self.calls.trace and not exam.tally.has_fault_of("repeat"):
            subjects.append(
                _Trace(exam, self.calls.trace, self.sized, self.reach, self.calls.has_large_weights)
            )
        for subject in subjects:
            if self._fails(exam, subject):
                return

    def _fails(self, exam: Examination, subject: _Subject) -> bool:
        choices = self._search(exam, subject)
        for sizes in choices:
            try:
                probed = subject.at(sizes)
            except SizesRefused as refused:
                exam.tally.variations["dropped"] += 1
                if refused.is_too_large:
                    choices.is_too_large(sizes)
                continue
            if probed.failure:
                subject.report(sizes, probed)
                return True
            agrees = report_pass(exam, Provenance(self.name, spelled(sizes)), probed, is_odd=False)
            choices.has_run(sizes, agrees)
            if agrees:
                self._build_on(exam, choices, sizes, probed.trial)
        return False

    def _search(self, exam: Examination, subject: _Subject) -> SizeSearch:
        defaults = self.sized.defaults
        choices = SizeSearch(defaults, subject.ladder, subject.trial.seed)
        if subject.ladder is search.OF_A_LARGE_CASE:
            exam.tally.note(Omission.FEW_SIZES())
        if own := self.reach.of_own_call(exam):
            for rank, sizes in suggestions(defaults, own.comparisons):
                choices.suggest(rank, sizes)
        for integer in _configured(exam, subject.trial):
            for size, name in product((integer + 1, integer, integer - 1), defaults):
                choices.suggest(Rank.LIKELY, {**defaults, name: size})
        for name in defaults:
            choices.suggest(Rank.POSSIBLE, {**defaults, name: _BEYOND_16_BITS})
        return choices

    def _build_on(self, exam: Examination, choices: SizeSearch, sizes: Sizes, trial: Trial) -> None:
        own, visit = self.reach.of_own_call(exam), self.reach.follow(exam, trial)
        if own and visit:
            for rank, suggested in suggestions(sizes, visit.comparisons) if visit.new_lines else ():
                choices.suggest(rank, suggested)
            most = max(
                _MOST_BLOCKS + _BLOCKS_OF_A_STEP * len(trial.steps), _TIMES_THE_USERS * own.work
            )
            if visit.work > most:
                choices.is_too_large(sizes)
        # C++ may do far more work than its original, as a plain DFT does, and here nothing tells.
        elif not (trial.is_trace or asks_for_sizes(exam.case)):
            for name, size in sizes.items():
                if size > max(_LARGEST_UNSEEN, _TIMES_THE_USERS * self.sized.defaults[name]):
                    choices.is_too_large(sizes)
