"""Keeps the few of a port's own calls that its checks start from."""

from __future__ import annotations

from collections import deque

from parity.core.model.case import Step, Trial
from parity.core.model.notes import Omission
from parity.core.model.observation import Outcome
from parity.core.values.snapshot import Snapshot
from parity.core.values.tensors import leaves_in
from parity.engine.examination import Examination
from parity.ports.checks.prober import Prober
from parity.ports.vary.fresh import with_fresh_inputs

_MOST_FORMS = 3
# Past any of these, a call is large: bytes of inputs or of weights, and elements computed.
_LARGE_BYTES, _LARGE_WORK = 1 << 23, 1 << 25

_Kept = tuple[Trial, Outcome]


def _bytes_of(outcome: Outcome) -> int:
    python = outcome.python
    values = python.output, list(python.arguments), list(python.written.values())
    return sum(snapshot.nbytes for snapshot in leaves_in(values, Snapshot))


class OwnCalls:
    """The first call of each form, which is its mode with its ranks and dtypes, and the largest."""

    def __init__(self) -> None:
        self._forms: dict[object, _Kept] = {}
        self._has_more_forms = False
        self._largest: tuple[int, _Kept] | None = None
        self._weight_bytes = 0
        self._probers: dict[int, Prober] = {}
        self.trace: Trial | None = None
        self._last_steps: deque[Step] = deque(maxlen=2)

    def watch(self, trial: Trial, outcomes: list[Outcome]) -> None:
        if trial.is_trace:
            self.trace = self.trace or trial
            return
        for outcome in outcomes:
            self._weight_bytes = max(self._weight_bytes, outcome.weight_bytes)
            python, cpp = outcome.python, outcome.cpp
            has_returned = cpp and cpp.error is None and cpp.absent is None and python.error is None
            if outcome.step and has_returned and not outcome.is_retried:
                self._keep(trial, outcome)

    def _keep(self, trial: Trial, outcome: Outcome) -> None:
        assert outcome.step
        tensors = [(len(each.shape), each.dtype) for each in outcome.python.arguments]
        form, size = (outcome.step.mode, *tensors), _bytes_of(outcome)
        kept = self._forms.get(form)
        if kept is None and len(self._forms) == _MOST_FORMS:
            self._has_more_forms = True
        elif kept is None or _is_better((trial, outcome), kept):
            self._forms[form] = trial, outcome
        self._last_steps.append(outcome.step)
        if not self._largest or size > self._largest[0]:
            self._largest = size, (trial, outcome)

    def _prober(self, exam: Examination, kept: _Kept) -> Prober:
        if id(kept[1]) not in self._probers:
            self._probers[id(kept[1])] = Prober(exam, *kept)
        return self._probers[id(kept[1])]

    def _with_effect(self, exam: Examination, calls: list[_Kept]) -> list[Prober]:
        probers = list(dict.fromkeys(self._prober(exam, kept) for kept in calls))
        if not all(prober.has_effect for prober in probers):
            exam.tally.note(Omission.NO_EFFECT())
        return [prober for prober in probers if prober.has_effect]

    def of_each_form(self, exam: Examination) -> list[Prober]:
        if self._has_more_forms:
            exam.tally.note(Omission.LATER_FORMS(count=_MOST_FORMS))
        return self._with_effect(exam, list(self._forms.values()))

    def steady(self, exam: Examination) -> list[Prober]:
        """Those on which the original gives the same again. Otherwise no call would mean much."""
        return [prober for prober in self.of_each_form(exam) if prober.is_original_steady]

    def steady_and_largest(self, exam: Examination) -> list[Prober]:
        probers = self.steady(exam)
        if not (probers and self._largest):
            return probers
        size, largest = self._largest
        if all(size <= _bytes_of(outcome) for _, outcome in self._forms.values()):
            return probers
        return [*probers, *self._with_effect(exam, [largest])]

    def other_call(self, prober: Prober) -> Step | None:
        """The same call on other values, or another of the user's if it has no tensors."""
        if fresh := with_fresh_inputs(prober.trial):
            return fresh.steps[0]
        return next((step for step in self._last_steps if step.args is not prober.step.args), None)

    @property
    def has_large_weights(self) -> bool:
        return self._weight_bytes > _LARGE_BYTES

    def is_costly(self, prober: Prober) -> bool:
        """Whether the call is large, or has to run under many seeds."""
        return not prober.is_conclusive or self.is_large(prober)

    def is_large(self, prober: Prober) -> bool:
        inputs = sum(snapshot.nbytes for snapshot in prober.python.arguments)
        if inputs > _LARGE_BYTES or self.has_large_weights:
            return True
        return prober.original.own_work.done > _LARGE_WORK


def _is_better(new: _Kept, old: _Kept) -> bool:
    """A module's calls are judged out of order, and an empty tensor leaves nothing to vary."""
    is_earlier = new[0] is old[0] and new[1].index < old[1].index
    is_new_empty, is_old_empty = (
        any(not each.nbytes for each in kept[1].python.arguments) for kept in (new, old)
    )
    return not is_new_empty and (is_earlier or is_old_empty)
