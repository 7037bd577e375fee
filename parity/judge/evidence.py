"""How much the calls that agree have proven, and what was excused in them."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np

from parity.core.model.case import Checks, Step, Trial
from parity.core.model.errors import first_line
from parity.core.model.notes import Aside, Doubt, Note
from parity.core.model.observation import Observation, Outcome
from parity.core.model.result import Excuse
from parity.core.values.snapshot import Snapshot
from parity.core.values.tensors import is_inexact, leaves_in
from parity.core.values.wire import Arguments
from parity.judge.budget import WIDEST_BUDGET
from parity.judge.leniency import has_nan

_LONGEST_MESSAGE = 200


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


def _extremes(leaf: Any) -> Iterator[Any]:
    """The least and the greatest of its values, NaN aside."""
    if not isinstance(leaf, Snapshot):
        if leaf == leaf:
            yield leaf
        return
    for part in leaf.parts():
        if len(numbers := part[~np.isnan(part)]):
            yield from (numbers.min().item(), numbers.max().item())


def _is_far_from_zero(result: Any, checks: Checks) -> bool:
    """Whether the user's tolerances would tell it from zeros. They do not apply to integers."""
    for leaf in _leaves(result):
        if not (is_inexact(leaf.dtype) if isinstance(leaf, Snapshot) else isinstance(leaf, float)):
            return True
        sizes = map(abs, leaf.parts()) if isinstance(leaf, Snapshot) else [np.array(abs(leaf))]
        if any((part * (1 - (checks.rtol or 0)) > (checks.atol or 0)).any() for part in sizes):
            return True
    return False


class Evidence:
    def __init__(self, checks: Checks) -> None:
        self._checks = checks
        self._rules_out_zeros = not checks.has_tolerances
        self.returned = self.proving = self.refused = 0
        self._drawn = 0  # the calls of which only a distribution can prove something
        self.excuses: Counter[Excuse] = Counter()
        self.hidden: dict[str, float] = {}
        self.are_distributions_compared = False
        self.first_refusal = self._no_backward = ""
        self._values: set[Any] = set()  # distinct ones, up to the second
        self._count = 0
        self._first_input: tuple[Any, ...] | None = None
        self._has_floats = self._has_nan = False

    def add(self, trial: Trial, outcome: Outcome) -> None:
        """Takes a step or a construction that ran on both sides."""
        python, cpp = outcome.python, outcome.cpp
        assert cpp
        self.excuses.update(outcome.excuses)
        for kind, share in outcome.hidden.items():
            self.could_hide(kind, share)
        if python.error is None and cpp.error is None and outcome.step:
            self.returned += 1
            if python.backward_error and cpp.backward_error:
                self._no_backward = first_line(python.backward_error)[:_LONGEST_MESSAGE]
            result = _result_of(trial, outcome.step, python)
            if not _proves_something(result):
                self._has_nan |= has_nan(result)
            elif not outcome.is_conclusive:
                self._drawn += 1
            else:
                self.proving += 1
                self._rules_out_zeros = self._rules_out_zeros or _is_far_from_zero(
                    result, self._checks
                )
                # The same input in another mode is no second output.
                if trial.is_trace or outcome.step.args is not self._first_input or not self._count:
                    self._look_at(result, bool(python.parameters or python.buffers))
                self._first_input = self._first_input or outcome.step.args
        elif not outcome.mismatches and (error := python.error or cpp.error):
            self.refused += 1
            self.first_refusal = self.first_refusal or first_line(error)[:_LONGEST_MESSAGE]

    def could_hide(self, kind: str, share: float) -> None:
        self.hidden[kind] = max(self.hidden.get(kind, 0), share)

    def _look_at(self, result: Any, has_state: bool) -> None:
        """Looks for a second value and for a float, until it has seen both."""
        self._has_floats |= has_state
        for leaf in _leaves(result):
            if len(self._values) > 1 and self._has_floats:
                return
            is_tensor = isinstance(leaf, Snapshot)
            self._has_floats |= is_inexact(leaf.dtype) if is_tensor else isinstance(leaf, float)
            if len(self._values) > 1:
                continue
            self._count += math.prod(leaf.shape) if is_tensor else 1
            self._values.update(_extremes(leaf))

    def doubts(self) -> Iterator[Note]:
        """Why an agreement would prove little."""
        if not (self.proving or self._drawn):
            if self.returned:
                yield Doubt.ALL_NAN() if self._has_nan else Doubt.ALL_EMPTY()
        elif len(self._values) == 1 and self._count > 1 and not self._drawn:
            yield Doubt.CONSTANT(value=next(iter(self._values)))
        if self.refused > self.returned:
            total = self.refused + self.returned
            yield Doubt.MOSTLY_REFUSED(count=self.refused, total=total, error=self.first_refusal)
        if self._no_backward:
            yield Doubt.BACKWARD_REFUSED(error=self._no_backward)
        shares = (self.hidden.get(kind, 0) for kind in ("value", "gradient"))
        if max(shares) > WIDEST_BUDGET:
            yield Doubt.WIDE_BUDGET()
        if self.proving and not self._rules_out_zeros and len(self._values) > 1:
            yield Doubt.WIDE_TOLERANCE()

    def asides(self, lists_refusals: bool) -> Iterator[Note]:
        if lists_refusals and 0 < self.refused <= self.returned:
            yield Aside.REFUSED_CALL(error=self.first_refusal)
        shares = [(kind, self.hidden.get(kind)) for kind in ("value", "gradient")]
        if any(share for _, share in shares):
            sizes = tuple((kind, share) for kind, share in shares if share)
            yield Aside.ROUNDING(count=self.excuses["rounding"], sizes=sizes)
        if self.excuses["random_draws"] and not self.are_distributions_compared:
            yield Aside.OTHER_DRAWS()
        if self.excuses["uninitialised_memory"]:
            yield Aside.UNINITIALISED()
        if lists_refusals and self._checks.has_tolerances and self.proving and not self._has_floats:
            yield Aside.UNUSED_TOLERANCES()
