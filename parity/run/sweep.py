"""A trial of many calls without tensors, as one request. One each would cost more than they do."""

from __future__ import annotations

from dataclasses import replace

from parity.judge.compare import compare_step
from parity.model.case import Case, Step, Trial
from parity.model.errors import WorkerLost
from parity.model.observation import Observation
from parity.run.trial import Outcome
from parity.sides.reference import Reference
from parity.values.wire import Arguments, decode_response


class SweepRun:
    def __init__(self, case: Case, trial: Trial, device: str) -> None:
        self.trial = trial
        self._case = case
        self._device = device
        whole = Step(cpp_values={"points": [step.cpp_values for step in trial.steps]})
        self.requests = [Arguments(trial, whole).request(case, device, trial.seed, sweep=True)]

    def _alone(self, steps: tuple[Step, ...]) -> list[Trial]:
        return [replace(self.trial, steps=(step,), is_sweep=False) for step in steps]

    def judge(self, response: bytes | WorkerLost) -> tuple[list[Outcome], list[Trial]]:
        """The outcomes, and trials for the points that need a request of their own."""
        steps = self.trial.steps
        if isinstance(response, WorkerLost):
            if not response.timed_out:
                return [], self._alone(steps)
            message = f"{response}, at this call or one of the next {len(steps) - 1}"
            return [Outcome(steps[0], Observation(), lost=WorkerLost(message, timed_out=True))], []
        whole = decode_response(response)
        answers = [Observation(**fields) for fields in whole.output]
        reference = Reference(self._case, self.trial, self._device)
        seen = None if whole.drew else reference.sweep([answer.output for answer in answers])
        if seen is None:
            return [], self._alone(steps)

        outcomes, doubtful = [], []
        for step, python, cpp in zip(steps, seen, answers, strict=False):
            is_settled = cpp.absent is not None or python == cpp
            mismatches = (
                [] if is_settled else list(compare_step(python, cpp, (), self._case.checks))
            )
            # Tensors that differ in their values alone may differ by rounding.
            if not isinstance(python.output, float) and any(item.path for item in mismatches):
                doubtful.append(step)
            else:
                outcomes.append(Outcome(step, python, cpp, mismatches=mismatches))
        rest = [replace(self.trial, steps=steps[len(answers) :])] * (len(answers) < len(steps))
        return outcomes, [*self._alone(tuple(doubtful)), *rest]
