"""The one judge: it compares each step, and applies the excuses that the trial opts into."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from statistics import median_low
from typing import Any

from parity.core.model.case import Case, Step, Trial
from parity.core.model.errors import WorkerLost
from parity.core.model.mismatch import Inexact, Mismatch, Remark
from parity.core.model.observation import Answer, Observation, Outcome
from parity.core.system.watchdog import watchdog
from parity.core.values.dressing import dressed, normalized
from parity.judge.compare import compare_construction, compare_step, misplaced_tensors
from parity.judge.doubt import Doubts, Replay
from parity.judge.draws import Layouts, excuse_draws
from parity.judge.gradients import drop_unpaired_gradients, excuse_no_gradients
from parity.judge.memory import overruns
from parity.judge.rounding import excuse_rounding
from parity.judge.ties import hint_at_ties
from parity.judge.uninitialised import excuse_uninitialised

_FEWEST_RESULTS = 8


class Magnitudes:
    """The sizes of the plain numbers that the calls of one case return.

    They are to one such number what the other elements of a tensor are to one element.
    """

    def __init__(self) -> None:
        self._seen: dict[str, list[float]] = defaultdict(list)
        self._medians: dict[str, float] = {}

    def add(self, step: Step, output: object) -> None:
        if isinstance(output, float) and output and math.isfinite(output):
            self._seen[step.method].append(abs(output))
            self._medians.pop(step.method, None)

    def typical(self, outcome: Outcome) -> float:
        if not (outcome.step and isinstance(outcome.python.output, float)):
            return 0
        if (method := outcome.step.method) not in self._medians:
            seen = self._seen[method]
            self._medians[method] = median_low(seen) if len(seen) >= _FEWEST_RESULTS else 0
        return self._medians[method]


class Judge:
    """Of one trial."""

    def __init__(self, case: Case, trial: Trial, device: str, magnitudes: Magnitudes) -> None:
        self._case, self._trial, self._device = case, trial, device
        self._magnitudes = magnitudes
        self._drawn: dict[int, Layouts] = {}

    def compare(
        self, index: int, step: Step | None, python: Answer, cpp: Answer, labels: Sequence[str] = ()
    ) -> Outcome:
        """`labels` names the tensors that Python was passed."""
        if isinstance(python, WorkerLost):
            return Outcome(step, Observation(), None, index, lost=python)
        if isinstance(cpp, WorkerLost):
            return Outcome(step, python, None, index, lost=cpp)
        outcome, checks = Outcome(step, python, cpp, index), self._case.checks
        if cpp.absent is not None:
            return outcome
        # For the wrong reason, so a refusal of the other side is no agreement.
        if self._case.port and (misplaced := list(misplaced_tensors(python, cpp))):
            outcome.mismatches = misplaced
            return outcome
        if step is None:
            outcome.mismatches = list(compare_construction(python, cpp, checks))
            return outcome
        raw = cpp.output
        if checks.normalize and python.returned and cpp.error is None:
            try:
                with watchdog:
                    cpp.adapt(normalized(checks.normalize, cpp.output, python.original))
            except Exception as error:
                text = f"on C++'s result, `normalize` raises {type(error).__name__}: {error}"
                outcome.mismatches = [Mismatch("output", "", Remark(text))]
                return outcome
        self._magnitudes.add(step, python.output)
        if python.drew and cpp.drew:
            self._drawn[index] = cpp.draws if python.generators == cpp.generators else None
        if python != cpp:
            outcome.mismatches = list(compare_step(python, cpp, labels, checks, step.cpp_names))
            if "no_gradients" in self._trial.excuses:
                excuse_no_gradients(outcome)
            if checks.normalize:
                drop_unpaired_gradients(outcome)
        outcome.mismatches[:0] = overruns(cpp)
        # Most steps of a trace return nothing.
        is_silent = self._trial.is_trace and python.output is None
        if checks.invariants and python.error is None and cpp.error is None and not is_silent:
            outcome.mismatches += self._broken_invariants(python, raw)
        return outcome

    def _broken_invariants(self, python: Observation, cpp_output: Any) -> Iterator[Mismatch]:
        for invariant in self._case.checks.invariants:
            name = getattr(invariant, "__name__", repr(invariant))
            for side, output in (("Python", python.raw_output), ("C++", cpp_output)):
                try:
                    with watchdog:
                        answer = invariant(dressed(output, python.original))
                    reason = "" if answer else "is not met"
                    reason = "returns None, not True or False" if answer is None else reason
                except Exception as error:
                    reason = f"raises {type(error).__name__}: {error}"
                if reason:
                    yield Mismatch(
                        "output", "", Remark(f"in {side}, the invariant {name} {reason}")
                    )

    def is_certain(self, outcome: Outcome) -> bool:
        """Whether it has a mismatch that neither rounding nor random draws can excuse."""
        return any(
            not (isinstance(mismatch.fact, Inexact) or (mismatch.path and self._drawn))
            for mismatch in outcome.mismatches
        )

    def settle(self, doubts: Doubts, replay: Replay, locate: Callable[[Doubts], None]) -> None:
        """Leaves only the mismatches that nothing excuses. `locate` may explain some of them."""
        excuses, has_state = self._trial.excuses, self._trial.construction is not None
        # Without the user's own tolerances, values are `Inexact` until this has judged them.
        excuse_rounding(
            self._case, self._trial, doubts, replay, self._magnitudes.typical, self._device
        )
        if "uninitialised_memory" in excuses:
            excuse_uninitialised(doubts, replay)
        locate(doubts)
        if "random_draws" in excuses:
            excuse_draws(doubts, replay, self._drawn, self._device, has_state)
        if self._case.port:
            hint_at_ties(doubts, replay)
