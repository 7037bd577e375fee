"""One trial on two sides: a construction, then each step, then the judge's second look."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from functools import partial

from parity.core.model.case import Case, Trial
from parity.core.model.devices import ASSERT_MARK, would_assert
from parity.core.model.errors import WorkerLost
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
from parity.judge.forms import match_forms
from parity.judge.judge import Judge, Magnitudes
from parity.ports.locate.loader import explain_loading, loaded_weights
from parity.ports.locate.locator import Locator, is_surveyed, survey

# Past this much in the outcomes that await the judge, independent calls are settled in parts.
HELD_BYTES = 1 << 31
_BYTES_OF_AN_OUTCOME = 1 << 16
_SECONDS_IN_A_FORK = 20
_SHARED_CRASH = "a sample was left out: it crashes a kernel that both sides share"


def _size(outcome: Outcome) -> int:
    seen = outcome.python.output, outcome.python.input_grad, outcome.python.param_grad
    return _BYTES_OF_AN_OUTCOME + 2 * sum(snapshot.nbytes for snapshot in leaves_in(seen, Snapshot))


def _have_same_weights(python: Observation, cpp: Observation) -> bool:
    ours, theirs = ({**side.parameters, **side.buffers} for side in (python, cpp))
    return ours.keys() == theirs.keys() and all(ours[n].shape == theirs[n].shape for n in ours)


def _points(outcome: Outcome) -> list[list[float | None]]:
    """What each side returned, if that is one number, such as a loss."""
    pair = [side.output for side in (outcome.python, outcome.cpp) if side]
    pair = [v.tensor().item() if isinstance(v, Snapshot) and not v.shape else v for v in pair]
    is_point = len(pair) == 2 and all(isinstance(value, float) for value in pair)
    return [[value if math.isfinite(value) else None for value in pair]] if is_point else []


class TrialRun:
    """`play` runs the sides, and `settle` gives the outcomes that `play` has held back."""

    def __init__(
        self, case: Case, trial: Trial, backend: Backend, magnitudes: Magnitudes, locator: Locator
    ) -> None:
        self.trial, self._case, self._backend, self._locator = trial, case, backend, locator
        self.cpp = backend.side(case, trial)
        self._python = python_side(case, trial, backend.device)
        self._judge = Judge(case, trial, backend.device, magnitudes)
        self._link: WeightLink | None = None
        self._held: list[Outcome] = []
        self._points: list[list[float | None]] = []
        self.held_bytes = 0
        self.follow_ups: list[Trial] = []
        self._has_lost_its_object = False
        self._rebuilt: dict[str, Snapshot] = {}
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
        seen = self._backend.in_fork(replayer.portable_step(index, backward), _SECONDS_IN_A_FORK)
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
        return self._python_alone(index, self._backend.device)

    def _step(self, index: int) -> Outcome:
        arguments = self._arguments_of(index)
        step, cpp = arguments.step, self.cpp.step(index, arguments)
        if self._link and isinstance(cpp, Observation):
            self._link.translate(cpp)
        if not (python := self._python_step(index, arguments, cpp)):
            return Outcome(step, Observation(), index=index, notes=(_SHARED_CRASH,))
        error = python.error if isinstance(python, Observation) else None
        has_asserted = ASSERT_MARK in (error or "")
        # An original that checks the value itself leaves the device usable, and so must its port.
        is_kernels = has_asserted or would_assert(error) or not self._case.port
        if error is not None and is_kernels and isinstance(cpp, WorkerLost) and cpp.by_assert:
            cpp, has_asserted = Observation(error=str(cpp)), True
        if self._case.port and isinstance(python, Observation) and isinstance(cpp, Observation):
            match_forms(python, cpp, arguments)
        outcome = self._judge.compare(index, step, python, cpp, arguments.labels)
        self._has_lost_its_object = has_asserted and self.trial.construction is not None
        if self._has_lost_its_object and self.trial.is_trace and self.trial.steps[index + 1 :]:
            outcome.caveats += (f"calls[{index}] sets off a {ASSERT_MARK}, so no later call ran",)
        return outcome

    def _try_the_built_side(self, built: Outcome) -> None:
        """One side may refuse in the constructor what the other refuses in the first call."""
        if self.trial.is_script and self._case.checks.gradients:
            # A module's script may never call it. Its samples without a script tell.
            built.mismatches = []
            return
        arguments = self._arguments_of(0)
        seen = (
            self.cpp.step(0, arguments)
            if built.python.raised
            else self._python_step(0, arguments, None)
        )
        if isinstance(seen, WorkerLost) and seen.by_assert:
            built.mismatches = []
        elif isinstance(seen, WorkerLost):
            built.cpp, built.lost = None, seen
        elif seen and seen.absent is not None:  # so it is not known whether C++ would refuse
            built.cpp, built.mismatches = seen, []
        elif seen and seen.error is not None:
            built.mismatches = []

    def _construct(self) -> tuple[Outcome, bool]:
        """Also whether the steps can run."""
        python = self._built or self._python.construct()
        with giving_weights(self._case, self._python.subject, self.cpp):
            built = self._judge.compare(CONSTRUCTION, None, python, self.cpp.construct())
        if not built.cpp or built.cpp.absent is not None:
            return built, False
        if built.cpp.raised or built.python.raised:
            if built.mismatches and self.trial.steps and not self._case.port:
                self._try_the_built_side(built)
            return built, False
        if not (isinstance(self._python, Original) and isinstance(self.cpp, HoldsWeights)):
            return built, _have_same_weights(built.python, built.cpp)
        self._link = WeightLink(self._case, self._python, self.cpp, built.cpp.runtime)
        modules = modules_in(self._python.subject).values()
        built.weight_bytes = sum(weight.nbytes for each in modules for weight in each.parameters())
        pairing = self._link.pairing
        built.notes, built.caveats = tuple(pairing.notes), tuple(pairing.caveats)
        built.mismatches = list(pairing.mismatches)
        if self._case.port and self._case.port.weights == "own" and pairing.weights:
            built.python, built.cpp = (
                self._python.state(),
                Observation(parameters=self._link.read()),
            )
            built.mismatches += loaded_weights(built, self._case.checks)
            if any(mismatch.aspect == "init" for mismatch in built.mismatches):
                self.cpp.construct()  # under another seed, which no loaded value depends on
                self._rebuilt = self._link.read()
        return built, pairing.can_run and not (self.trial.is_trace and built.mismatches)

    def _goes_on(self, outcome: Outcome) -> bool:
        trial, port = self.trial, self._case.port
        if outcome.lost and outcome.lost.timed_out:
            return False
        is_in_step = outcome.is_in_step and not self._has_lost_its_object
        if trial.is_ordered:
            is_refused = trial.is_script and outcome.python.error is not None
            return is_in_step and not (is_refused or self._judge.is_certain(outcome))
        if trial.construction is None or (is_in_step and self.held_bytes < HELD_BYTES):
            return True
        if port and (rest := trial.steps[outcome.index + 1 :]):  # which get a new pair of modules
            self.follow_ups.append(replace(trial, steps=rest, is_repeat=True))
        return False

    def play(self) -> Iterator[Outcome]:
        """Gives at once a port's steps that agree, so that their tensors are not kept."""
        trial, can_run, must_hold = self.trial, True, not self._case.port
        with closing(self._python), closing(self.cpp):
            if trial.construction:
                built, can_run = self._construct()
                self._held.append(built)
            for index in range(len(trial.steps)) if can_run else ():
                outcome = self._step(index)
                if self._case.port and refuses_unasked_gradients(outcome):
                    rest = replace(trial, steps=trial.steps[index:], is_repeat=bool(self._link))
                    self.follow_ups.append(
                        with_asked_gradients(self._case, rest, outcome, self._backend.device)
                    )
                    break
                self._points += _points(outcome) if trial.is_trace else ()
                is_open = outcome.mismatches or outcome.lost
                if must_hold or is_open or is_surveyed(self._case, trial, outcome):
                    self._held.append(outcome)
                    self.held_bytes += _size(outcome) if self._case.port else 0
                    must_hold |= trial.is_trace
                else:
                    yield self._finished(outcome)
                if not self._goes_on(outcome):
                    break
                del outcome  # the next step may check that this one's tensors are gone
        if self._link:
            self._held[0].mismatches += self._link.untied()

    @property
    def timeout(self) -> WorkerLost | None:
        return next((o.lost for o in self._held[-1:] if o.lost and o.lost.timed_out), None)

    @property
    def is_in_doubt(self) -> bool:
        return any(outcome.mismatches for outcome in self._held)

    def replayer(self) -> Replayer:
        weights = self._link.pairing.weights if self._link else ()
        likes = {outcome.index: outcome.cpp for outcome in self._held}
        return Replayer(self._case, self.trial, self._backend.device, weights, likes)

    def _locate(self, doubts: Doubts) -> None:
        if self._case.port and not any(outcome.lost for outcome in self._held):
            self._locator.locate(self._case, self.trial, self._backend, doubts)
            if self._link and CONSTRUCTION in doubts:
                explain_loading(doubts[CONSTRUCTION], self._rebuilt)

    def _finished(self, outcome: Outcome) -> Outcome:
        if self._link:
            self._link.name_the_mode(outcome)
            # A wrong output makes every gradient wrong.
            if any(mismatch.aspect == "output" for mismatch in outcome.mismatches):
                outcome.mismatches = [m for m in outcome.mismatches if not m.is_of_gradient]
        return outcome

    def settle(self) -> list[Outcome]:
        case, trial, held = self._case, self.trial, self._held
        if doubts := {outcome.index: outcome for outcome in held if outcome.mismatches}:
            self._judge.settle(doubts, self.replayer(), self._locate)
        elif not any(outcome.lost for outcome in held):
            for outcome in filter(partial(is_surveyed, case, trial), held):
                survey(case, trial, self._backend, outcome)
        if trial.is_ordered:
            ends = (n + 1 for n, outcome in enumerate(held) if outcome.step and outcome.mismatches)
            held = held[: next(ends, None)]
        if held and len(self._points) > 2:
            held[-1].curves = tuple(zip(*self._points, strict=True))
        if case.port:
            # The first pair of modules has said all that there is to say about their construction.
            held = [o for o in held if o.step or o.lost or not (trial.is_repeat and self._link)]
        elif narrower := with_possible_gradients(case, trial, held, self._backend.device):
            self.follow_ups.append(narrower)
            return []
        # The layout may explain why the random numbers differ. Without it, they have to agree.
        is_strided = not all(arguments.is_contiguous for arguments in self._arguments)
        if is_strided and not trial.probe and not all(outcome.is_conclusive for outcome in held):
            self.follow_ups.append(replace(trial, make_contiguous=True, is_repeat=True))
            held = [] if case.port else held
        return list(map(self._finished, held))
