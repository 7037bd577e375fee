"""The checks that make a port's own calls once more."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice, pairwise

from parity.core.model.case import Probe, Step, Trial
from parity.core.model.errors import WorkerLost
from parity.core.model.mismatch import Mismatch
from parity.core.model.notes import Aside, Doubt, Omission
from parity.core.model.observation import Outcome
from parity.core.model.result import Waiver
from parity.engine.examination import Examination
from parity.engine.sides.opcheck import is_operator
from parity.engine.sides.threads import SEVERAL, users_threads
from parity.engine.tally import Provenance
from parity.judge.excuses import excuse_stateful_original
from parity.judge.leniency import DerivedInput, excuse_other_values
from parity.ports.checks.own_calls import OwnCalls
from parity.ports.checks.prober import Probed, Prober, are_same, probe, with_findings
from parity.ports.checks.trying import try_variation
from parity.ports.vary.fresh import with_fresh_inputs
from parity.ports.vary.layouts import layouts
from parity.ports.vary.variation import names_of
from parity.report.inputs import pasted

SAME_INPUT = DerivedInput(is_new=False)
AGAIN = Provenance("repeat", "the same call again")
_RUNS_ON_THREADS = 4  # of a small call, since a race does not show each time
_STEPS_THAT_KEEP_RESULTS = 16  # of a trace


def _trace_again(exam: Examination, trace: Trial, marks: Probe) -> Probed:
    """Runs a trace on new objects, and excuses an original that cannot do the same again."""
    probed = probe(exam, replace(trace, probe=marks), SAME_INPUT)
    if probed.failure and not probed.failure.lost:
        again = probe(exam, probed.trial, SAME_INPUT)
        pairs = (pair for pair in zip(probed.outcomes, again.outcomes, strict=False) if pair[1].cpp)
        if not all(are_same(a.python, b.python, exam.backend.device) for a, b in pairs):
            for outcome in probed.outcomes:
                excuse_stateful_original(outcome)
            exam.tally.note(Omission.STATEFUL_ORIGINAL())
    return probed


@dataclass(frozen=True)
class Repeat:
    """Makes a call twice more, with other poisons in its memory, and then once on other values."""

    calls: OwnCalls
    name: Waiver = "repeat"

    def run(self, exam: Examination) -> None:
        if self.calls.trace and users_threads():  # otherwise its run on threads repeats it
            _trace_again(exam, self.calls.trace, Probe()).report(exam, AGAIN)
        for prober in self.calls.of_each_form(exam):
            if self._fails_on_equal_values(prober) or self._fails_on_other_values(prober):
                if self.name not in exam.case.checks.allow:
                    exam.tally.note(Aside.UNSTEADY())
                return

    def _fails_on_equal_values(self, prober: Prober) -> bool:
        exam = prober.exam
        assert exam.case.port
        if not prober.is_original_steady:
            for outcome in prober.repeated.outcomes:
                excuse_stateful_original(outcome)
            kind = Doubt if exam.case.port.vary else Omission
            exam.tally.note(kind.STATEFUL_ORIGINAL())
        prober.repeated.report(exam, AGAIN)
        return bool(prober.repeated.failure)

    def _fails_on_other_values(self, prober: Prober) -> bool:
        """Finds what a port has kept from its first call, such as a scale or a mask."""
        exam, fresh = prober.exam, with_fresh_inputs(prober.trial)
        if not (fresh and prober.is_original_steady):
            return False
        if self.calls.is_costly(prober):
            exam.tally.note(Omission.OTHER_VALUES())
            return False
        alone = replace(fresh, probe=Probe())
        after = replace(alone, steps=(prober.step, *alone.steps)) if alone.construction else alone
        probed = probe(exam, after, DerivedInput())
        # A failure has ended the port's process, so this is its very first call.
        if probed.failure and probe(exam, alone, DerivedInput()).failure:
            for outcome in probed.outcomes:
                excuse_other_values(outcome)
        probed.report(exam, Provenance(self.name, "a second call, on other values"))
        return bool(probed.failure)


def _overwritten(probed: Probed) -> Iterator[tuple[Outcome, list[Mismatch]]]:
    """The results that lie where the last one did, and have other values than it had."""
    results = [each for each in probed.outcomes if each.cpp and each.cpp.output is not None]
    for earlier, outcome in pairwise(results):
        assert earlier.cpp and earlier.step and outcome.cpp and outcome.step
        # Reading an attribute gives the object's own state, which later calls may change.
        may_be_read = not (outcome.step.args and earlier.step.args)
        if may_be_read and outcome.index > earlier.index + 1:
            continue
        if outcome.cpp.output != earlier.cpp.output and (found := probed.places(outcome).reused):
            yield outcome, found


@dataclass(frozen=True)
class Aliasing:
    """Looks for memory that only the port shares, so that a write to one tensor changes another."""

    calls: OwnCalls
    name: Waiver = "aliasing"

    def run(self, exam: Examination) -> None:
        if first := next(self._findings(exam), None):
            trial, outcome, found = first
            exam.tally.add_checked(trial, with_findings(outcome, found), Provenance(self.name))

    def _findings(self, exam: Examination) -> Iterator[tuple[Trial, Outcome, list[Mismatch]]]:
        if self.calls.trace:
            yield from self._in_turn(exam, self.calls.trace, self.calls.trace.steps)
        for prober in self.calls.of_each_form(exam):
            repeated, other = prober.repeated, self.calls.other_call(prober)
            for outcome in repeated.outcomes:
                places = repeated.places(outcome)
                if places.shared:
                    yield repeated.trial, outcome, places.shared
                # A cached table lies in the same memory too, but no other call changes it.
                if places.reused and other:
                    yield from self._in_turn(exam, prober.trial, (prober.step, other))
                elif places.reused:
                    yield repeated.trial, outcome, places.reused

    def _in_turn(
        self, exam: Examination, trial: Trial, steps: tuple[Step, ...]
    ) -> Iterator[tuple[Trial, Outcome, list[Mismatch]]]:
        marks = Probe(keeps_results=True, is_compared=False)
        probed = probe(exam, replace(trial, steps=steps[:_STEPS_THAT_KEEP_RESULTS], probe=marks))
        if probed.failure:
            yield probed.trial, probed.failure, list(probed.failure.mismatches)
        for outcome, found in _overwritten(probed):
            yield probed.trial, outcome, found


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
            probed = _trace_again(exam, self.calls.trace, marks)
            if probed.failure and (alone := _trace_again(exam, self.calls.trace, Probe())).failure:
                probed, origin = alone, AGAIN
            probed.report(exam, origin)
        for prober in self.calls.steady_and_largest(exam):
            if prober.is_unsteady:  # so a difference would not be due to the threads
                continue
            for _ in range(1 if self.calls.is_costly(prober) else _RUNS_ON_THREADS):
                probed = prober.again(marks, SAME_INPUT)
                probed.report(exam, origin)
                if probed.failure:
                    return


@dataclass(frozen=True)
class SecondDerivatives:
    """Compares those of a function whose inputs have 32 bits or more."""

    calls: OwnCalls
    name: Waiver = "second_derivative"

    def run(self, exam: Examination) -> None:
        for prober in self.calls.steady(exam):
            if not prober.has_second_derivatives or prober.is_unsteady:
                continue
            probed = prober.again(Probe(is_second_order=True), SAME_INPUT)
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
            for trial, origin in self._trials(prober):
                found, step = exam.backend.opcheck(exam.case, trial), trial.steps[0]
                if isinstance(found, WorkerLost):
                    outcome = Outcome(step, prober.python, index=0, lost=found)
                else:
                    outcome = Outcome(step, prober.python, prober.cpp, index=0)
                    outcome.findings.add(*(Mismatch("output", "", fact) for fact in found))
                exam.tally.add_checked(trial, outcome, origin)
                if outcome.has_fault:
                    return

    def _trials(self, prober: Prober) -> Iterator[tuple[Trial, Provenance]]:
        """A fake kernel shows wrong strides only on an input that has unusual ones."""
        yield prober.trial, Provenance(self.name)
        port = prober.exam.case.port
        if not (port and "layout" in (port.vary or ()) and is_operator(port.built)):
            return
        for variation in islice(layouts(prober.call, names_of(prober.step), False), 1):
            probed = try_variation(prober, variation, prober.call)
            if probed and not (probed.failure or probed.refusal or probed.absent):
                call = variation.make(prober.call)
                trial = replace(prober.trial_of(call, Probe()), probe=None)
                yield trial, Provenance(self.name, variation.text, pasted(call))
