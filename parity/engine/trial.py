"""One trial on two sides: a construction, then each step, then the judge's second look."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace

from parity.core.model.case import Case, Trial
from parity.core.model.devices import is_assert, would_assert
from parity.core.model.errors import WorkerLost
from parity.core.model.notes import Doubt, Omission
from parity.core.model.observation import CONSTRUCTION, Answer, Observation, Outcome
from parity.core.values.snapshot import Snapshot
from parity.core.values.tensors import leaves_in
from parity.core.values.wire import Arguments
from parity.engine.gradients import (
    refuses_unasked_gradients,
    with_asked_gradients,
    with_possible_gradients,
)
from parity.engine.replay import Replayer, python_side
from parity.engine.sides.cpp import CppSide
from parity.engine.sides.giving import giving_weights, modules_in
from parity.engine.sides.link import WeightLink
from parity.engine.sides.original import Original
from parity.engine.sides.side import Backend, HoldsWeights, observed
from parity.judge.doubt import Doubts
from parity.judge.excuses import excuse_late_refusal, excuse_retried
from parity.judge.forms import match_forms
from parity.judge.judge import Experience, Judge

# Says where the steps of a trial go wrong. It may describe and add mismatches, and excuses none.
Locate = Callable[["TrialRun", Doubts], None]

# Past this much in the outcomes that await the judge, independent calls are settled in parts.
HELD_BYTES = 1 << 31
_BYTES_OF_AN_OUTCOME = 1 << 16
_SECONDS_IN_A_FORK = 20


def _size(outcome: Outcome) -> int:
    seen = outcome.python.output, outcome.python.input_grad, outcome.python.param_grad
    return _BYTES_OF_AN_OUTCOME + 2 * sum(snapshot.nbytes for snapshot in leaves_in(seen, Snapshot))


def _have_same_weights(python: Observation, cpp: Observation) -> bool:
    ours, theirs = ({**side.parameters, **side.buffers} for side in (python, cpp))
    return ours.keys() == theirs.keys() and all(ours[n].shape == theirs[n].shape for n in ours)


def _point(outcome: Outcome) -> list[float | None]:
    """What each side returned, if that is one number, such as a loss."""
    pair = [side.output for side in (outcome.python, outcome.cpp) if side]
    pair = [v.tensor().item() if isinstance(v, Snapshot) and not v.shape else v for v in pair]
    is_point = len(pair) == 2 and all(isinstance(value, float) for value in pair)
    return [value if math.isfinite(value) else None for value in pair] if is_point else []


class TrialRun:
    """`play` runs the sides, and `settle` gives the outcomes that `play` has held back."""

    def __init__(
        self,
        case: Case,
        trial: Trial,
        backend: Backend,
        experience: Experience,
        locate: Locate | None = None,
    ) -> None:
        self.trial, self.case, self.backend, self._locate = trial, case, backend, locate
        self._policy = case.policy
        self.cpp = backend.side(case, trial.for_the_other_side())
        self._python = python_side(case, trial, backend.device)
        self._judge = Judge(case, trial, backend.device, experience)
        self.link: WeightLink | None = None
        self._held: list[Outcome] = []
        self._writable: dict[int, Sequence[int]] = {}  # in each step that has such arguments
        self._points: list[list[float | None]] = []
        self.held_bytes = 0
        self.follow_ups: list[Trial] = []
        self._has_lost_its_object = False
        # A port's object is paired with its original first, so it cannot run ahead of Python.
        self._built: Answer | None = None
        self._arguments: list[Arguments] = []
        self.requests: list[bytes] = []
        if isinstance(self.cpp, CppSide) and not isinstance(self._python, Original):
            self._built = self._python.construct() if trial.construction else None
            self._arguments = list(map(self._python.arguments, range(len(trial.steps))))
            self.requests = self.cpp.requests(self._python.weights(), self._arguments)

    def _arguments_of(self, index: int) -> Arguments:
        return self._arguments[index] if self._arguments else self._python.arguments(index)

    def _python_alone(self, index: int, device: str, backward: bool = True) -> Observation | None:
        """None if it crashes, which a bad input gets the chance to do in a fork."""
        replayer = replace(self.replayer(), device=device, likes={})
        if not self.trial.may_crash:
            return replayer.step(index, backward)
        seen = self.backend.in_fork(replayer.portable_step(index, backward), _SECONDS_IN_A_FORK)
        return seen if isinstance(seen, Observation) else None

    def _python_step(self, index: int, arguments: Arguments, cpp: Answer | None) -> Answer | None:
        """None if a bad input crashes Python too. Where C++ survived it, their kernels are safe."""
        if isinstance(cpp, WorkerLost) and cpp.by_assert:
            # The same assert would cost Python its worker too.
            on_cpu = self._python_alone(index, "cpu", backward=False)
            if on_cpu and would_assert(on_cpu.error):
                return on_cpu
        if isinstance(cpp, Observation) or not self.trial.may_crash:
            return self._python.step(index, arguments, observed(cpp))
        return self._python_alone(index, self.backend.device)

    def _step(self, index: int) -> Outcome:
        arguments = self._arguments_of(index)
        step, cpp = arguments.step, self.cpp.step(index, arguments)
        if self.link and isinstance(cpp, Observation):
            self.link.translate(cpp)
        if not (python := self._python_step(index, arguments, cpp)):
            return Outcome(step, Observation(), index=index, notes=(Omission.SHARED_CRASH(),))
        error = python.error if isinstance(python, Observation) else None
        has_asserted = is_assert(error)
        # An original that checks the value itself leaves the device usable, and so must its port.
        is_kernels = has_asserted or would_assert(error) or not self._policy.is_hand_written
        if error is not None and is_kernels and isinstance(cpp, WorkerLost) and cpp.by_assert:
            cpp, has_asserted = Observation(error=str(cpp)), True
        if (
            self._policy.is_hand_written
            and isinstance(python, Observation)
            and isinstance(cpp, Observation)
        ):
            match_forms(python, cpp, arguments)
            if cpp.writable:
                self._writable[index] = cpp.writable
        outcome = self._judge.compare(index, step, python, cpp, arguments.labels)
        self._has_lost_its_object = has_asserted and self.trial.construction is not None
        if self._has_lost_its_object and self.trial.is_trace and self.trial.steps[index + 1 :]:
            outcome.notes += (Doubt.TRACE_CUT_SHORT(index=index),)
        return outcome

    def _try_the_built_side(self, built: Outcome) -> None:
        """One side may refuse in the constructor what the other refuses in the first call."""
        if self.trial.is_script and self.case.checks.gradients:
            # A module's script may never call it. Its samples without a script tell.
            excuse_late_refusal(built)
            return
        arguments = self._arguments_of(0)
        seen = (
            self.cpp.step(0, arguments)
            if built.python.raised
            else self._python_step(0, arguments, None)
        )
        if isinstance(seen, WorkerLost) and seen.by_assert:
            excuse_late_refusal(built)
        elif isinstance(seen, WorkerLost):
            built.cpp, built.lost = None, seen
        elif seen and seen.absent is not None:  # so it is not known whether C++ would refuse
            built.cpp = seen
            excuse_late_refusal(built)
        elif seen and seen.error is not None:
            excuse_late_refusal(built)

    def _construct(self) -> tuple[Outcome, bool]:
        """Also whether the steps can run."""
        python = self._built or self._python.construct()
        with giving_weights(self.case, self._python.subject, self.cpp):
            built = self._judge.compare(CONSTRUCTION, None, python, self.cpp.construct())
        if not built.cpp or built.cpp.absent is not None:
            return built, False
        if built.cpp.raised or built.python.raised:
            if built.mismatches and self.trial.steps and self._policy.may_refuse_late:
                self._try_the_built_side(built)
            return built, False
        if not (isinstance(self._python, Original) and isinstance(self.cpp, HoldsWeights)):
            return built, _have_same_weights(built.python, built.cpp)
        self.link = WeightLink(self.case, self._python, self.cpp, built.cpp.runtime)
        self.link.report(built)
        modules = modules_in(self._python.subject).values()
        built.weight_bytes = sum(weight.nbytes for each in modules for weight in each.parameters())
        return built, self.link.pairing.can_run and not (self.trial.is_trace and built.mismatches)

    def _goes_on(self, outcome: Outcome) -> bool:
        trial = self.trial
        if outcome.lost and outcome.lost.timed_out:
            return False
        is_in_step = outcome.is_in_step and not self._has_lost_its_object
        if trial.is_ordered:
            is_refused = trial.is_script and outcome.python.error is not None
            return is_in_step and not (is_refused or self._judge.is_certain(outcome))
        if trial.construction is None or (is_in_step and self.held_bytes < HELD_BYTES):
            return True
        rest = trial.steps[outcome.index + 1 :]
        if rest and self._policy.is_hand_written:  # they get a new pair of modules
            self.follow_ups.append(replace(trial, steps=rest, is_repeat=True))
        return False

    def _retry_with_asked_gradients(self, outcome: Outcome) -> None:
        rest = replace(
            self.trial, steps=self.trial.steps[outcome.index :], is_repeat=bool(self.link)
        )
        self.follow_ups.append(with_asked_gradients(self.case, rest, outcome, self.backend.device))
        excuse_retried(outcome)

    def play(self) -> Iterator[Outcome]:
        """Gives a large case's steps at once if they agree, so their tensors are not kept."""
        trial, can_run, must_hold = self.trial, True, not self._policy.may_be_large
        with closing(self._python), closing(self.cpp):
            if trial.construction:
                built, can_run = self._construct()
                self._held.append(built)
            if not can_run:
                return
            for index in range(len(trial.steps)):
                outcome = self._step(index)
                if self._policy.is_hand_written and refuses_unasked_gradients(outcome):
                    self._retry_with_asked_gradients(outcome)
                    yield outcome
                    break
                if trial.is_trace and (point := _point(outcome)):
                    self._points.append(point)
                if must_hold or outcome.has_fault:
                    self._hold(outcome)
                    must_hold |= trial.is_trace
                else:
                    yield self._finished(outcome)
                if not self._goes_on(outcome):
                    break
                del outcome  # the next step may check that this one's tensors are gone
        if self.link and not trial.probe:  # whose steps need not reach a backward pass
            self._held[0].findings.add(*self.link.untied())

    def _hold(self, outcome: Outcome) -> None:
        self._held.append(outcome)
        if self._policy.may_be_large:
            self.held_bytes += _size(outcome)

    @property
    def timeout(self) -> WorkerLost | None:
        return next((o.lost for o in self._held[-1:] if o.lost and o.lost.timed_out), None)

    @property
    def is_in_doubt(self) -> bool:
        return any(outcome.mismatches for outcome in self._held)

    def replayer(self) -> Replayer:
        weights = self.link.pairing.weights if self.link else ()
        # Watching its buffers may change how Python rounds, so a replay watches the same steps.
        likes: dict[int, Observation | None]
        likes = {index: Observation(writable=each) for index, each in self._writable.items()}
        likes |= {outcome.index: outcome.cpp for outcome in self._held}
        return Replayer(self.case, self.trial, self.backend.device, weights, likes)

    def _explain(self, doubts: Doubts) -> None:
        if self._locate and not any(o.lost or o.has_hazard for o in self._held):
            self._locate(self, doubts)

    def _finished(self, outcome: Outcome) -> Outcome:
        if self.link:
            self.link.finish(outcome)
        return outcome

    def _up_to_the_first_difference(self) -> list[Outcome]:
        """Each later step of a trace or a script builds on the one that differs."""
        for position, outcome in enumerate(self._held):
            if outcome.step and outcome.mismatches:
                return self._held[: position + 1]
        return self._held

    def settle(self) -> list[Outcome]:
        trial, held = self.trial, self._held
        if doubts := {outcome.index: outcome for outcome in held if outcome.mismatches}:
            self._judge.settle(doubts, self.replayer(), self._explain)
        if trial.is_ordered:
            held = self._up_to_the_first_difference()
        if held and len(self._points) > 2:
            held[-1].curves = tuple(zip(*self._points, strict=True))
        if trial.is_repeat and self.link:
            # The first pair of modules has said all that there is to say about their construction.
            held = [outcome for outcome in held if outcome.step or outcome.lost]
        if not self._policy.is_hand_written and (
            narrower := with_possible_gradients(self.case, trial, held, self.backend.device)
        ):
            self.follow_ups.append(narrower)
            for outcome in held:
                excuse_retried(outcome)
            return held
        # The layout may explain why the random numbers differ. Without it, they have to agree.
        is_strided = not all(arguments.is_contiguous for arguments in self._arguments)
        if is_strided and not trial.probe and not all(outcome.is_conclusive for outcome in held):
            self.follow_ups.append(replace(trial, make_contiguous=True, is_repeat=True))
        return list(map(self._finished, held))
