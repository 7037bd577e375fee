"""The checks that make a port's own calls once more."""

from __future__ import annotations

from dataclasses import dataclass, replace

from parity.core.model.case import Probe, Trial
from parity.core.model.errors import WorkerLost
from parity.core.model.mismatch import Mismatch
from parity.core.model.notes import Aside, Doubt, Omission
from parity.core.model.observation import Outcome
from parity.core.model.result import Waiver
from parity.engine.examination import Examination
from parity.engine.sides.threads import SEVERAL, users_threads
from parity.engine.tally import Provenance
from parity.judge.excuses import excuse_stateful_original
from parity.judge.leniency import DerivedInput
from parity.ports.checks.own_calls import OwnCalls
from parity.ports.checks.prober import Probed, Prober, are_same, probe, with_findings
from parity.ports.vary.fresh import with_fresh_inputs

_SAME_INPUT = DerivedInput(is_new=False)


@dataclass(frozen=True)
class Repeat:
    """Makes a call twice more, with another poison in new and freed memory."""

    calls: OwnCalls
    name: Waiver = "repeat"

    def run(self, exam: Examination) -> None:
        assert exam.case.port
        for prober in self.calls.of_each_form(exam):
            if not prober.is_original_steady:
                for outcome in prober.repeated.outcomes:
                    excuse_stateful_original(outcome)
                kind = Doubt if exam.case.port.vary else Omission
                exam.tally.note(kind.STATEFUL_ORIGINAL())
            prober.repeated.report(exam, Provenance(self.name, "the same call again"))
            if prober.repeated.failure:
                if self.name not in exam.case.checks.allow:
                    exam.tally.note(Aside.UNSTEADY())
                return


def _is_overwritten(prober: Prober) -> bool:
    """Whether a result in the last one's memory changes it, which a cached table does not."""
    fresh = with_fresh_inputs(prober.trial)
    if not fresh:
        return True
    trial = replace(prober.trial, steps=(prober.step, *fresh.steps), probe=Probe(is_compared=False))
    outcomes = probe(prober.exam, trial).outcomes
    results = [each.cpp.output for each in outcomes if each.cpp and each.cpp.error is None]
    return len(results) < 2 or results[0] != results[1]


@dataclass(frozen=True)
class Aliasing:
    """Looks for memory that only the port shares, so that a write to one tensor changes another."""

    calls: OwnCalls
    name: Waiver = "aliasing"

    def run(self, exam: Examination) -> None:
        for prober in self.calls.of_each_form(exam):
            repeated = prober.repeated
            for outcome in repeated.outcomes:
                places = repeated.places(outcome)
                found = places.shared
                if places.reused and _is_overwritten(prober):
                    found += places.reused
                if found:
                    exam.tally.add_checked(
                        repeated.trial, with_findings(outcome, found), Provenance(self.name)
                    )
                    return


def _is_trace_steady(exam: Examination, first: Probed) -> bool:
    again = probe(exam, first.trial, _SAME_INPUT)
    pairs = zip(first.outcomes, again.outcomes, strict=False)
    return all(
        are_same(a.python, b.python, exam.backend.device) for a, b in pairs if a.cpp and b.cpp
    )


@dataclass(frozen=True)
class Threads:
    """Makes some calls, or the whole trace, again on several threads."""

    calls: OwnCalls
    name: Waiver = "threads"

    def run(self, exam: Examination) -> None:
        if users_threads() == 1:
            exam.tally.note(Omission.ONE_THREAD())
        if users_threads():  # the case's own calls have run on them
            return
        marks, origin = Probe(threads=SEVERAL), Provenance(self.name, f"on {SEVERAL} threads")
        if self.calls.trace:
            self._run_trace(exam, replace(self.calls.trace, probe=marks), origin)
        for prober in self.calls.steady_and_largest(exam):
            if prober.repeated.failure:  # so a difference would not be due to the threads
                continue
            probed = prober.again(marks, _SAME_INPUT)
            probed.report(exam, origin)
            if probed.failure:
                return

    def _run_trace(self, exam: Examination, trial: Trial, origin: Provenance) -> None:
        probed = probe(exam, trial, _SAME_INPUT)
        if probed.failure and not probed.failure.lost and not _is_trace_steady(exam, probed):
            for outcome in probed.outcomes:
                excuse_stateful_original(outcome)
            exam.tally.note(Omission.STATEFUL_ORIGINAL())
        probed.report(exam, origin)


@dataclass(frozen=True)
class SecondDerivatives:
    """Compares those of a function whose inputs have 32 bits or more."""

    calls: OwnCalls
    name: Waiver = "second_derivative"

    def run(self, exam: Examination) -> None:
        for prober in self.calls.steady(exam):
            is_wide = all(tensor.dtype.itemsize > 2 for tensor in prober.step.differentiate)
            has_first = any(prober.python.input_grad) and any(prober.cpp.input_grad)
            if not (is_wide and has_first) or prober.repeated.failure:
                continue
            probed = prober.again(Probe(is_second_order=True), _SAME_INPUT)
            for outcome in probed.outcomes:
                for mismatch in outcome.mismatches:
                    outcome.findings.describe(
                        mismatch, where=f"{mismatch.where}, second derivative"
                    )
            probed.report(exam, Provenance(self.name))
            if probed.failure:
                return


@dataclass(frozen=True)
class Opcheck:
    """Asks torch.library.opcheck about a port that is a registered operator."""

    calls: OwnCalls
    name: Waiver = "opcheck"

    def run(self, exam: Examination) -> None:
        for prober in self.calls.of_each_form(exam):
            found = exam.backend.opcheck(exam.case, prober.trial)
            if isinstance(found, WorkerLost):
                outcome = Outcome(prober.step, prober.python, index=0, lost=found)
            else:
                outcome = Outcome(prober.step, prober.python, prober.cpp, index=0)
                outcome.findings.add(*(Mismatch("output", "", fact) for fact in found))
            exam.tally.add_checked(prober.trial, outcome, Provenance(self.name))
            if outcome.has_fault:
                return
