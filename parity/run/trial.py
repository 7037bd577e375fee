"""One trial: the requests for C++, then the Python run and the comparison with C++'s answers."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from typing import Any

from parity.judge.compare import Mismatch, compare_construction, compare_step
from parity.judge.gradients import where_both_differentiate
from parity.model.case import Case, Step, Trial
from parity.model.errors import WorkerLost
from parity.model.observation import Observation
from parity.model.result import Layer
from parity.run.fork import observe_in_fork
from parity.sides.reference import Reference
from parity.values.wire import Arguments, decode_response

Answer = Observation | WorkerLost


@dataclass
class Outcome:
    step: Step | None  # None for the construction
    python: Observation
    cpp: Observation | None = None  # None if it crashed
    lost: WorkerLost | None = None
    mismatches: list[Mismatch] = field(default_factory=list)
    note: str = ""
    is_conclusive: bool = True
    layers: tuple[Layer, ...] = ()
    place: str = ""  # in a trace


def answer_in(response: bytes | WorkerLost) -> Answer:
    try:
        return response if isinstance(response, WorkerLost) else decode_response(response)
    except ValueError:
        return WorkerLost("C++ overwrites memory that is not its own: its answer is garbled")


def output_of(answer: Answer | None) -> Any:
    return answer.output if isinstance(answer, Observation) else None


def step_seed(trial: Trial, index: int) -> int:
    # Spaced out, because the cotangents of a step take the seeds that follow its own.
    return trial.seed + 1000 * (index + 1)


def python_alone(
    case: Case, trial: Trial, device: str, *, widen: bool = False, like: Any = None
) -> Iterator[Observation]:
    """One observation for the construction, if there is one, and one for each step."""
    reference = Reference(case, trial, device, widen=widen, jitter=trial.is_risky)
    if trial.construction is not None:
        built, _ = reference.construct(trial.construction, Arguments(trial, trial.construction))
        yield built
        if built.raised:
            return
    for index, step in enumerate(trial.steps):
        yield reference.step(step, Arguments(trial, step), step_seed(trial, index), like)


class TrialRun:
    def __init__(self, case: Case, trial: Trial, device: str) -> None:
        self.trial = trial
        self.requests: list[bytes] = []
        self._case = case
        self._device = device
        self._reference = Reference(case, trial, device)
        self._built: Observation | None = None
        self._arguments = [Arguments(trial, step) for step in trial.steps]
        if trial.construction is not None:
            arguments = Arguments(trial, trial.construction)
            self._built, weights = self._reference.construct(trial.construction, arguments)
            self.requests.append(arguments.request(case, device, trial.seed, weights))
        for index, arguments in enumerate(self._arguments):
            self.requests.append(arguments.request(case, device, step_seed(trial, index)))

    def judge(self, responses: Sequence[bytes | WorkerLost]) -> list[Outcome]:
        """`responses` stops short after a crash."""
        return list(self._outcomes(map(answer_in, responses)))

    def _outcomes(self, answers: Iterator[Answer]) -> Iterator[Outcome]:
        if self._built is not None:
            built = compared(self._case, None, self._built, next(answers), ())
            if built.cpp and built.cpp.absent is None and built.cpp.raised != built.python.raised:
                self._try_the_built_side(built, answers)
            yield built
            if not _is_usable(built):
                return
        for index, answer in enumerate(answers):
            yield (outcome := self._step(index, answer))
            if self._built is not None and not is_in_step(outcome):
                return
            if self.trial.is_script and (outcome.mismatches or outcome.python.error):
                return

    def _python_step(self, index: int, *, may_crash: bool, like: Any = None) -> Observation | None:
        step, seed = self.trial.steps[index], step_seed(self.trial, index)
        run = partial(self._reference.step, step, self._arguments[index], seed, like)
        return observe_in_fork(run) if may_crash and self.trial.is_risky else run()

    def _step(self, index: int, answer: Answer) -> Outcome:
        step = self.trial.steps[index]
        if isinstance(answer, WorkerLost) and answer.by_assert:
            # The same kernel would spoil the device for pytest, so Python's answer is the CPU's.
            seen = islice(
                python_alone(self._case, self.trial, "cpu"), index + 1 + bool(self._built)
            )
            *_, on_cpu = seen
            refused = Observation(error=str(answer))
            return compared(self._case, step, on_cpu, refused if on_cpu.raised else answer, ())
        # Where C++ survived, the kernels that Python shares with it will too.
        may_crash = isinstance(answer, WorkerLost)
        if python := self._python_step(index, may_crash=may_crash, like=output_of(answer)):
            return compared(self._case, step, python, answer, self._arguments[index].labels)
        return Outcome(
            step,
            Observation(),
            note="a sample was left out: it crashes a kernel that both sides share",
        )

    def _try_the_built_side(self, built: Outcome, answers: Iterator[Answer]) -> None:
        """One side may refuse in the constructor what the other refuses in the first call."""
        if not self.trial.steps:
            return
        if self.trial.is_script and self._case.checks.gradients:
            # A module's script may never call it. Its samples without a script tell.
            built.mismatches = []
            return
        seen = next(answers) if built.python.raised else self._python_step(0, may_crash=True)
        if isinstance(seen, WorkerLost):
            built.cpp, built.lost = None, seen
        elif seen and seen.absent is not None:  # so it is not known whether C++ would refuse
            built.cpp, built.mismatches = seen, []
        elif seen and seen.error is not None:
            built.mismatches = []


def compared(
    case: Case, step: Step | None, python: Observation, cpp: Answer, labels: Sequence[str]
) -> Outcome:
    if isinstance(cpp, WorkerLost):
        return Outcome(step, python, lost=cpp)
    outcome = Outcome(step, python, cpp)
    if cpp.absent is not None:
        return outcome
    if step is None:
        outcome.mismatches = list(compare_construction(python, cpp, case.checks))
        return outcome
    outcome.mismatches = list(compare_step(python, cpp, labels, case.checks))
    if case.port and outcome.mismatches:
        outcome.mismatches, outcome.note = where_both_differentiate(
            step, python, cpp, outcome.mismatches
        )
    # A port's module may still differ in a layer that draws nothing.
    if python.drew and cpp.drew and not (case.port and case.port.kind == "module"):
        excuse_draws(case, outcome)
    return outcome


def excuse_draws(case: Case, outcome: Outcome) -> None:
    # If a port's outputs agree then so did its draws, and they excuse nothing else.
    fields = {mismatch.path[0] for mismatch in outcome.mismatches if mismatch.path}
    if fields & {"output", "arguments"} if case.port else fields:
        outcome.mismatches = [mismatch for mismatch in outcome.mismatches if not mismatch.path]
        outcome.is_conclusive = False
        outcome.note = (
            "both sides drew random numbers, and got other values"
            if case.port
            else "random numbers were drawn in another layout, and were not compared there"
        )


def _is_usable(built: Outcome) -> bool:
    """Whether both modules exist and could be given the same weights."""
    if built.cpp is None or built.cpp.absent is not None or built.cpp.raised or built.python.raised:
        return False
    ours, theirs = ({**side.parameters, **side.buffers} for side in (built.python, built.cpp))
    return ours.keys() == theirs.keys() and all(ours[n].shape == theirs[n].shape for n in ours)


def is_in_step(outcome: Outcome) -> bool:
    """Whether the two modules can still be in the same state."""
    cpp = outcome.cpp
    return bool(
        cpp and cpp.absent is None and (cpp.error is None) == (outcome.python.error is None)
    )
