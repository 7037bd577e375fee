"""The check that a kernel fills its output buffers, whatever they held before."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from typing import get_args

from parity.core.model.buffers import Parameter
from parity.core.model.calls import Call
from parity.core.model.case import Port, Probe, Step, Trial
from parity.core.model.notes import Hint, Omission
from parity.core.model.observation import Outcome
from parity.engine.examination import Examination
from parity.engine.tally import Provenance
from parity.judge.excuses import excuse_stateful_original
from parity.ports.checks.prober import Probed, are_same, probe
from parity.ports.checks.repeating import AGAIN, SAME_INPUT
from parity.ports.vary.poison import Poison, with_poison

_Outputs = dict[int, Sequence[Parameter]]  # of each step of a trial that has some


def _poisoned(port: Port, step: Step, outputs: Sequence[Parameter], poison: Poison) -> Step:
    if not outputs:
        return step
    call = with_poison(Call(step.args, step.kwargs), outputs, poison)
    if port.step_of:
        return replace(port.step_of(call), mode=step.mode)
    return replace(step, args=call.args, kwargs=call.kwargs)


def _is_original_steady(first: Probed, again: Probed, device: str) -> bool:
    pairs = zip(first.outcomes, again.outcomes, strict=False)
    return all(are_same(a.python, b.python, device) for a, b in pairs if a.cpp and b.cpp)


def _name_the_buffers(failure: Outcome) -> None:
    names = failure.cpp.roles.names if failure.cpp else {}
    for mismatch in failure.mismatches:
        name = names.get(mismatch.path[:2]) or names.get(mismatch.path[:1])
        if name:
            failure.findings.describe(mismatch, Hint.READS_OUTPUT(name=name))


@dataclass
class PoisonedOutputs:
    """Makes each of the case's own calls that has outputs again, with poison in them.

    Only a call shows which buffers are its outputs, so its first run has them as they were given.
    Zeros that the original updates are replaced too, on both sides, by numbers that it can use.
    """

    name: None = None  # the original says what an output is, so there is nothing to waive
    _trials: dict[tuple[int, Poison], tuple[Trial, _Outputs]] = field(default_factory=dict)

    def watch(self, trial: Trial, outcomes: list[Outcome]) -> None:
        for outcome, poison in product(outcomes, get_args(Poison)):
            if outcome.cpp and not outcome.is_retried:
                roles = outcome.cpp.roles
                if buffers := roles.zeroed if poison == "small numbers" else roles.outputs:
                    _, outputs = self._trials.setdefault((id(trial), poison), (trial, {}))
                    outputs[outcome.index] = buffers

    def run(self, exam: Examination) -> None:
        for (_, poison), (trial, outputs) in self._trials.items():
            if self._ends_at(exam, replace(trial, probe=Probe()), outputs, poison):
                return

    def _ends_at(self, exam: Examination, own: Trial, outputs: _Outputs, poison: Poison) -> bool:
        """Tries one poison in one trial. Returns whether further ones would add nothing."""
        port = exam.case.port
        assert port
        steps = (_poisoned(port, s, outputs.get(n, ()), poison) for n, s in enumerate(own.steps))
        trial = replace(own, steps=tuple(steps))
        probed = probe(exam, trial, SAME_INPUT)
        if not (failure := probed.failure):
            return False
        # A failure has ended the port's process, so these two do not suffer from earlier calls.
        again = probe(exam, trial, SAME_INPUT)
        if not _is_original_steady(probed, again, exam.backend.device):
            for outcome in probed.outcomes:
                excuse_stateful_original(outcome)
            exam.tally.note(Omission.STATEFUL_ORIGINAL())
            return True
        if not again.failure or probe(exam, own, SAME_INPUT).failure:
            if not exam.tally.has_fault_of("repeat"):
                probed.report(exam, AGAIN)
            return "repeat" not in exam.case.checks.allow
        filled = "the zeros that it updates replaced by small numbers"
        if poison != "small numbers":
            _name_the_buffers(failure)
            filled = f"its outputs filled with {poison} before the call"
        probed.report(exam, Provenance(None, filled))
        return True
