"""How much the calls that agree have proven, and what was excused in them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np

from parity.core.model.case import Checks, Excuse, Step, Trial
from parity.core.model.observation import Observation, Outcome
from parity.core.values.snapshot import Snapshot
from parity.core.values.tensors import is_inexact, leaves_in
from parity.core.values.wire import Arguments
from parity.report.wording import first_line

# A budget that could hide a fault of this share of a value proves little.
_WIDE_BUDGET = 0.25
_EXCUSE_NOTES: dict[Excuse, str] = {
    "random_draws": "random numbers were drawn in another layout or order, and were not compared",
    "uninitialised_memory": "a value was not compared: Python reads it from uninitialised memory",
}


def _proves_something(output: Any) -> bool:
    """An output that is empty or all NaN would agree with almost any implementation."""
    if isinstance(output, Snapshot):
        return not all(np.isnan(part).all() for part in output.parts())
    if isinstance(output, list | dict):
        return any(map(_proves_something, output.values() if isinstance(output, dict) else output))
    return output is not None and output == output


def _result_of(trial: Trial, step: Step, seen: Observation) -> Any:
    """A call that returns nothing may have worked in place."""
    if seen.output is not None or (trial.construction and not trial.is_trace):
        return seen.output
    if not trial.is_trace:
        return [*seen.arguments, *seen.written.values()]
    pairs = zip(Arguments(trial, step).originals, seen.arguments, strict=False)
    changed = [now for given, now in pairs if Snapshot.of(given, may_spool=True) != now]
    return [*changed, *seen.parameters.values(), *seen.buffers.values()]


def _leaves(value: Any) -> Iterator[Any]:
    return leaves_in(value, Snapshot | int | float | str)  # type: ignore[arg-type]


class Evidence:
    def __init__(self) -> None:
        self.returned = self.proving = self.refused = 0
        self.excuses: Counter[Excuse] = Counter()
        self.hidden: dict[str, float] = {}
        self.first_refusal = self._no_backward = ""
        self._values: set[Any] = set()  # distinct ones, up to the second
        self._count = 0
        self._first_input: tuple[Any, ...] | None = None
        self._has_floats = False

    def add(self, trial: Trial, outcome: Outcome) -> None:
        """Takes a step or a construction that ran on both sides."""
        python, cpp = outcome.python, outcome.cpp
        assert cpp
        self.excuses.update(outcome.excuses)
        for kind, share in outcome.hidden.items():
            self.hidden[kind] = max(self.hidden.get(kind, 0), share)
        if python.error is None and cpp.error is None and outcome.step:
            self.returned += 1
            if python.backward_error and cpp.backward_error:
                self._no_backward = first_line(python.backward_error)[:200]
            result = _result_of(trial, outcome.step, python)
            if outcome.is_conclusive and _proves_something(result):
                self.proving += 1
                # The same input in another mode is no second output.
                if trial.is_trace or outcome.step.args is not self._first_input or not self._count:
                    self._look_at(result, bool(python.parameters or python.buffers))
                self._first_input = self._first_input or outcome.step.args
        elif not outcome.mismatches and (error := python.error or cpp.error):
            self.refused += 1
            self.first_refusal = self.first_refusal or first_line(error)[:200]

    def _look_at(self, result: Any, has_state: bool) -> None:
        self._has_floats |= has_state
        for leaf in () if len(self._values) > 1 and self._has_floats else _leaves(result):
            if not isinstance(leaf, Snapshot):
                self._has_floats |= isinstance(leaf, float)
                values, self._count = [leaf] * (leaf == leaf), self._count + 1
            else:
                self._has_floats |= is_inexact(leaf.dtype)
                values = []
                for part in leaf.parts() if len(self._values) < 2 else ():
                    numbers, self._count = part[~np.isnan(part)], self._count + len(part)
                    values += [numbers.min().item(), numbers.max().item()] if len(numbers) else []
            self._values.update(values if len(self._values) < 2 else ())

    def caveats(self) -> Iterator[str]:
        """Why an agreement proves little."""
        if not self.proving:
            yield "nothing is proven: every call is refused, or its output is empty or all NaN"
        elif len(self._values) == 1 and self._count > 1:
            yield f"every output is the constant {next(iter(self._values))!r:.80}"
        if self.refused > self.returned:
            total = self.refused + self.returned
            yield f"both sides refuse {self.refused} of {total} calls: {self.first_refusal}"
        if self._no_backward:
            yield f"both sides refuse a backward pass, which gave no gradients: {self._no_backward}"
        if self.hidden.get("value", 0) > _WIDE_BUDGET:
            yield "rounding is so large here that it could hide a gross fault"

    def notes(self, checks: Checks, lists_refusals: bool) -> Iterator[str]:
        if lists_refusals and 0 < self.refused <= self.returned:
            yield f"both sides refuse a call: {self.first_refusal}"
        if shares := [f"{s:.2g} of a {kind}" for kind, s in sorted(self.hidden.items())[::-1] if s]:
            calls = f"{self.excuses['rounding']} call{'s' * (self.excuses['rounding'] != 1)}"
            sizes = " or ".join(shares)
            yield f"{calls} needed the rounding budget, which could hide a fault of {sizes}"
        yield from (note for excuse, note in _EXCUSE_NOTES.items() if self.excuses[excuse])
        if lists_refusals and checks.has_tolerances and self.proving and not self._has_floats:
            yield "`rtol` and `atol` did not apply to the outputs: integers compare exactly"
