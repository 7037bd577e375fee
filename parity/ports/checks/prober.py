"""Runs the calls that the checks derive from one of a port's own."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property

import torch

from parity.core.model.calls import Call
from parity.core.model.case import Probe, Trial
from parity.core.model.errors import WorkerLost, first_line
from parity.core.model.findings import Findings
from parity.core.model.mismatch import Hazard, LocalError, Mismatch, Raised
from parity.core.model.notes import Note
from parity.core.model.observation import Observation, Outcome
from parity.core.values.snapshot import Snapshot
from parity.core.values.tensors import leaves_in
from parity.core.values.wire import Arguments
from parity.engine.examination import Examination
from parity.engine.sides.threads import on_threads
from parity.engine.tally import Provenance
from parity.judge.leniency import DerivedInput, excuse_on_derived_input
from parity.judge.memory import Places, compare_places
from parity.judge.rounding import is_repeated
from parity.ports.checks.guesswork import Guesswork
from parity.ports.checks.original_alone import OriginalAlone
from parity.ports.checks.sampling import FEWEST_SEEDS, compare_distributions
from parity.ports.vary.variation import Variation, tensors_of

_LONGEST_REFUSAL = 200
_WIDEST_VECTOR = 16  # elements
_TWICE = Probe(has_one_seed=True, keeps_results=True)


def _kind_of(failure: Outcome) -> object:
    if failure.lost:
        return failure.lost.side, failure.lost.timed_out
    # The locator may have put a value from the way ahead of the results.
    first = min(failure.mismatches, key=lambda each: isinstance(each.fact, LocalError))
    if isinstance(first.fact, Note):
        return first.fact.topic
    if isinstance(first.fact, Hazard):
        return first.fact.kind, first.fact.line
    # A mismatch of shapes or of types has no path.
    return first.aspect, isinstance(first.fact, Raised), bool(first.path)


def _oddness(call: Call) -> int:
    """0 unless a row leaves a remainder behind some whole vectors.

    A long remainder is better, since it meets more values, and so is a matrix that is not square.
    """
    shapes = [[size for size in tensor.shape if size > 1] for tensor in tensors_of(call)]
    rows = [shape[-1] for shape in shapes if shape and shape[-1] > _WIDEST_VECTOR and shape[-1] % 2]
    if not rows:
        return 0
    has_long_remainder = any(row % 8 == 7 for row in rows)
    is_oblong = all(len(set(shape)) == len(shape) for shape in shapes)
    return 1 + has_long_remainder + is_oblong


@dataclass
class Probed:
    """What came of one derived trial."""

    trial: Trial
    outcomes: list[Outcome] = field(default_factory=list)  # of its steps

    @property
    def failure(self) -> Outcome | None:
        return next((outcome for outcome in self.outcomes if outcome.has_fault), None)

    @property
    def has_timed_out(self) -> bool:
        return any(outcome.lost and outcome.lost.timed_out for outcome in self.outcomes)

    @property
    def can_be_located(self) -> bool:
        marks = self.trial.probe
        has_no_values = any(o.lost or o.has_hazard for o in self.outcomes)
        return not (has_no_values or (marks and marks.is_second_order))

    def fails_as(self, other: Probed) -> bool:
        """Whether it has the same kind of failure, and not just any."""
        ours, theirs = self.failure, other.failure
        return bool(ours and theirs and _kind_of(ours) == _kind_of(theirs))

    @property
    def absent(self) -> str:
        """Why C++'s types cannot hold the call, if they cannot."""
        return next((o.cpp.absent for o in self.outcomes if o.cpp and o.cpp.absent), "")

    @property
    def refusal(self) -> str:
        """The message of the port's own check, if that has refused the call."""
        for outcome in self.outcomes:
            for mismatch, excuse in outcome.findings.excused:
                if excuse == "unsupported" and isinstance(mismatch.fact, Raised):
                    return first_line(mismatch.fact.message)[:_LONGEST_REFUSAL]
        return ""

    def places(self, outcome: Outcome) -> Places:
        if not (outcome.cpp and outcome.step):
            return Places()
        labels = Arguments(self.trial, outcome.step).labels
        return compare_places(outcome.python, outcome.cpp, labels, outcome.index > 0)

    def report(self, exam: Examination, origin: Provenance) -> None:
        for outcome in self.outcomes:
            exam.tally.add_checked(self.trial, outcome, origin)
            if outcome.has_fault:  # the later steps would say the same
                return


def with_findings(outcome: Outcome, mismatches: list[Mismatch]) -> Outcome:
    """The same step, for what another check finds in it."""
    return replace(outcome, findings=Findings(mismatches), notes=())


def probe(exam: Examination, trial: Trial, given: DerivedInput | None = None) -> Probed:
    """Runs a derived trial. Without `given`, it is judged as strictly as the user's own."""
    assert trial.probe
    probed = Probed(trial)
    exam.backend.renew(False)
    try:
        with on_threads(trial.probe.threads or torch.get_num_threads()):
            for ran, outcomes in exam.judge([trial]):
                # Its construction has been judged with the case's own calls.
                steps = [o for o in outcomes if (o.step or o.has_fault) and not o.is_retried]
                for outcome in steps:  # the original's own tensors must not outlive their call
                    outcome.python.original = None
                probed.outcomes += steps
                probed.trial = ran if steps else probed.trial
    except WorkerLost as lost:
        if not any(outcome.lost for outcome in probed.outcomes):
            probed.outcomes.append(Outcome(trial.steps[0], Observation(), index=0, lost=lost))
    probed.outcomes.sort(key=lambda outcome: outcome.index)
    for outcome in probed.outcomes:
        if given:
            excuse_on_derived_input(probed.trial, outcome, given)
    if not probed.failure and not (given and given.has_odd_values):
        compare_distributions(exam, probed.trial, probed.outcomes, FEWEST_SEEDS)
    if probed.failure:  # it may have damaged memory
        exam.backend.renew(True)
    return probed


def are_same(first: Observation, again: Observation, device: str) -> bool:
    """Whether one side has given the same results twice."""
    if (first.error is None) != (again.error is None):
        return False
    kinds = Snapshot | int | float | str
    ours, theirs = (
        list(leaves_in([seen.output, list(seen.arguments)], kinds))  # type: ignore[arg-type]
        for seen in (first, again)
    )
    return len(ours) == len(theirs) and all(
        is_repeated(a, b, a.dtype.to_real(), device)
        if isinstance(a, Snapshot) and a.dtype.to_real().is_floating_point
        else a == b or (a != a and b != b)
        for a, b in zip(ours, theirs, strict=True)
    )


class Prober:
    """Derives calls from one that both sides have accepted."""

    def __init__(self, exam: Examination, trial: Trial, own: Outcome) -> None:
        assert own.step and own.cpp and exam.case.port
        self.exam, self._port, self._index = exam, exam.case.port, own.index
        self.step, self.python, self.cpp = own.step, own.python, own.cpp
        self.is_conclusive = own.is_conclusive
        self.has_other_order = "normalized" in own.excuses
        self.call = Call(self.step.args, self.step.kwargs)
        self.trial = replace(trial.from_step(own.index), is_sweep=False, is_repeat=False)
        self.original = OriginalAlone(exam, self.trial_of, self.call, own.python)
        self.sized = self._port.sized
        self.guesswork = Guesswork(self.step, self.cpp, self.original, self._fails)
        self.odd_size: Variation | None = None  # at which the sides have agreed

    def keep_size(self, agreed: Variation) -> None:
        """Keeps the first of those that are the best at showing the faults of a remainder."""
        best = _oddness(self.odd_size.start or self.call) if self.odd_size else 0
        if not agreed.is_batch and _oddness(agreed.start or self.call) > best:
            self.odd_size = agreed

    def _fails(self, call: Call) -> bool:
        return bool(probe(self.exam, self.trial_of(call, Probe(is_variation=True))).failure)

    @property
    def has_effect(self) -> bool:
        """A function that shows none changes a state, which later cases may depend on."""
        if self.python.output is not None or self.python.written or self.trial.construction:
            return True
        given = map(Snapshot.of, Arguments(self.trial, self.step).originals)
        pairs = zip(given, self.python.arguments, strict=False)
        return any(not old.tensor().equal(new.tensor()) for old, new in pairs)

    @property
    def has_second_derivatives(self) -> bool:
        """Whether they are worth comparing, as those of a function in 32 bits or more are."""
        is_wide = all(tensor.dtype.itemsize > 2 for tensor in self.step.differentiate)
        has_first = any(self.python.input_grad) and any(self.cpp.input_grad)
        return self._port.kind == "function" and is_wide and has_first

    def trial_of(self, call: Call, marks: Probe) -> Trial:
        assert self._port.step_of
        step = replace(self._port.step_of(call), mode=self.step.mode)
        return replace(self.trial, steps=(step,), probe=marks, make_contiguous=False)

    def again(self, marks: Probe, given: DerivedInput | None = None, times: int = 1) -> Probed:
        return probe(self.exam, replace(self.trial, steps=(self.step,) * times, probe=marks), given)

    @cached_property
    def repeated(self) -> Probed:
        """The user's own call, made twice more."""
        return self.again(_TWICE, times=2)

    @property
    def is_unsteady(self) -> bool:
        """Whether the port has failed in a way that would show in every further trial too."""
        failure = self.repeated.failure
        return bool(failure and (failure.index <= 0 or not self.trial.construction))

    @cached_property
    def is_original_steady(self) -> bool:
        """Whether the original gives the same results again, as an object does from its start."""
        device, now = self.exam.backend.device, self.repeated.outcomes
        repeats = [outcome.python for outcome in now if outcome.step and outcome.cpp]
        if not self.trial.construction:
            return all(are_same(self.python, again, device) for again in repeats)
        if self._index == 0 and repeats and not are_same(self.python, repeats[0], device):
            return False
        if not self.repeated.failure or self.repeated.failure.lost:
            return True
        # The user may hold the module, and it may keep a state that no weight or buffer shows.
        pairs = zip(now, self.again(_TWICE, times=2).outcomes, strict=False)
        return all(are_same(a.python, b.python, device) for a, b in pairs if a.cpp and b.cpp)
