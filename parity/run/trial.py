"""Runs one trial on both sides at once, and compares them step by step."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import torch

from parity.case import Case, Step, Trial
from parity.compare import Mismatch, compare_construction, compare_step, is_rounding, value_at
from parity.errors import CaseError, WorkerLost
from parity.observation import Observation
from parity.run.fork import observe_in_fork
from parity.run.reference import Reference
from parity.run.wire import Arguments, decode_response, encode_request
from parity.run.worker import Worker
from parity.snapshot import dtype_code


@dataclass
class Outcome:
    step: Step | None  # None for the construction
    python: Observation
    cpp: Observation | None = None  # None if it crashed
    lost: WorkerLost | None = None
    mismatches: list[Mismatch] = field(default_factory=list)
    note: str = ""
    is_conclusive: bool = True


def _seed(trial: Trial, index: int) -> int:
    # Spaced out, because the cotangents of a step take the seeds that follow its own.
    return trial.seed + 1000 * (index + 1)


def python_alone(case: Case, trial: Trial, device: str, *, widen: bool = False) -> Iterator[Observation]:
    """One observation for the construction, if there is one, and one for each step."""
    reference = Reference(case, trial, device, widen=widen)
    if trial.construction is not None:
        built, _ = reference.construct(trial.construction, Arguments(trial, trial.construction))
        yield built
        if built.raised:
            return
    for index, step in enumerate(trial.steps):
        yield reference.step(step, Arguments(trial, step), _seed(trial, index))


class TrialRunner:
    def __init__(self, case: Case, worker: Worker) -> None:
        self._case = case
        self._worker = worker
        self._device = worker.device

    def run(self, trial: Trial) -> list[Outcome]:
        outcomes = list(self._both_sides(trial))
        refused = any(o.python.raised and o.step and o.cpp for o in outcomes)
        if refused and (narrower := self._with_possible_gradients(trial)):
            trial, outcomes = narrower, list(self._both_sides(narrower))
        if self._case.checks.forgive_rounding and trial.default_dtype == torch.float32:
            self._forgive_rounding(trial, outcomes)
        return outcomes

    def _send(self, trial: Trial, step: bytes) -> None:
        settings = {
            "entry": self._case.entry.symbol,
            "device": self._device,
            "default_dtype": dtype_code(trial.default_dtype),
            "watch_draws": not self._case.checks.same_draws,
            "stateless": trial.construction is None,
        }
        self._worker.send(encode_request(settings, [step]))

    def _receive(self) -> Observation | WorkerLost:
        try:
            [cpp] = decode_response(self._worker.receive())
        except WorkerLost as lost:
            return lost
        return cpp

    def _compare(
        self, step: Step | None, python: Observation, cpp: Observation | WorkerLost, labels: Sequence[str]
    ) -> Outcome:
        if isinstance(cpp, WorkerLost):
            return Outcome(step, python, lost=cpp)
        if cpp.fault is not None:
            raise CaseError(cpp.fault)
        outcome, checks = Outcome(step, python, cpp), self._case.checks
        if cpp.absent is not None:
            return outcome
        if step is None:
            outcome.mismatches = list(compare_construction(python, cpp, checks))
            return outcome
        outcome.mismatches = list(compare_step(python, cpp, labels, checks))
        if python.drew and cpp.drew and any(mismatch.path for mismatch in outcome.mismatches):
            outcome.mismatches = [mismatch for mismatch in outcome.mismatches if not mismatch.path]
            outcome.note = "both sides drew random numbers, so some values could not be compared"
            outcome.is_conclusive = False
        return outcome

    def _both_sides(self, trial: Trial) -> Iterator[Outcome]:
        reference = Reference(self._case, trial, self._device)
        if trial.construction is not None:
            arguments = Arguments(trial, trial.construction)
            python, weights = reference.construct(trial.construction, arguments)
            self._send(trial, arguments.encode(trial.seed, weights))
            yield (built := self._compare(None, python, self._receive(), ()))
            if not _is_usable(built):
                return
        for index, step in enumerate(trial.steps):
            yield (outcome := self._step(trial, step, reference, _seed(trial, index)))
            if trial.construction is not None and not _can_go_on(outcome):
                return

    def _step(self, trial: Trial, step: Step, reference: Reference, seed: int) -> Outcome:
        arguments = Arguments(trial, step)
        run_python = partial(reference.step, step, arguments, seed)
        self._send(trial, arguments.encode(seed))
        if not trial.is_risky:
            try:
                python = run_python()
            except BaseException:
                self._worker.stop()  # or the next case would get this one's answer
                raise
            return self._compare(step, python, self._receive(), arguments.labels)

        # C++ goes first: where it survives, the kernels that Python shares with it do too.
        cpp = self._receive()
        if isinstance(cpp, Observation):
            return self._compare(step, run_python(), cpp, arguments.labels)
        if survivor := observe_in_fork(run_python):
            return Outcome(step, survivor, lost=cpp)
        note = "a sample was left out: it crashes a kernel that both sides share"
        return Outcome(step, Observation(), note=note, is_conclusive=False)

    def _with_possible_gradients(self, trial: Trial) -> Trial | None:
        """Stops asking for the gradients that Python refuses, such as that of a class weight."""

        def wanting(chosen: Sequence[torch.Tensor]) -> Trial:
            steps = tuple(
                replace(step, differentiate=tuple(t for t in chosen if _holds(step.differentiate, t)))
                for step in trial.steps
            )
            return replace(trial, steps=steps)

        def refusals(candidate: Trial) -> int:
            return sum(seen.raised for seen in python_alone(self._case, candidate, self._device))

        tensors = list({id(t): t for step in trial.steps for t in step.differentiate}.values())
        if not tensors or (fewest := refusals(wanting([]))) >= refusals(trial):
            return None
        return wanting([tensor for tensor in tensors if refusals(wanting([tensor])) == fewest])

    def _forgive_rounding(self, trial: Trial, outcomes: list[Outcome]) -> None:
        if not any(m.path for outcome in outcomes if outcome.step for m in outcome.mismatches):
            return
        exact_run = python_alone(self._case, trial, self._device, widen=True)
        for outcome, exact in zip(outcomes, exact_run, strict=False):
            if outcome.step is None or outcome.cpp is None or exact.raised:
                continue
            sides = outcome.python, outcome.cpp, exact
            kept = [
                mismatch
                for mismatch in outcome.mismatches
                if not (mismatch.path and is_rounding(*(value_at(s, mismatch.path) for s in sides)))
            ]
            if len(kept) < len(outcome.mismatches):
                outcome.mismatches = kept
                outcome.note = "float32 values past the tolerance were rounding, by a float64 run"


def _holds(tensors: Sequence[torch.Tensor], tensor: torch.Tensor) -> bool:
    return any(tensor is other for other in tensors)


def _is_usable(built: Outcome) -> bool:
    """Whether both modules exist and could be given the same weights."""
    if built.cpp is None or built.cpp.absent is not None or built.cpp.raised or built.python.raised:
        return False
    ours, theirs = ({**side.parameters, **side.buffers} for side in (built.python, built.cpp))
    return ours.keys() == theirs.keys() and all(ours[n].shape == theirs[n].shape for n in ours)


def _can_go_on(outcome: Outcome) -> bool:
    """Whether the two modules are still in the same state."""
    return outcome.cpp is not None and outcome.cpp.absent is None
