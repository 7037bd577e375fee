"""The excuse `rounding`: a value that is within its rounding budget agrees."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from itertools import count, islice
from typing import Any

import numpy as np
import torch

from parity.judge.budget import Budget, Usage, precision_of
from parity.judge.doubt import Doubts, Replay
from parity.judge.random_rounding import RandomRounding
from parity.model.mismatch import Inexact, Mismatch, Unequal
from parity.model.observation import CONSTRUCTION, Outcome
from parity.values.snapshot import Snapshot
from parity.values.tensors import leaves_in

# The runs of each round, and the factor on their errors. Only a value that is still over its budget
# gets the next. The last round is for gradients: it flips each ReLU or maximum that a port could.
_ROUNDS = ((3, 1), (5, 1), (12, 1), (8, 4))
_HOPELESS = 30  # budgets
_UNREPEATABLE = "Python gives another value when it runs again, so its rounding was not measured"


@dataclass
class _Claim:
    outcome: Outcome
    mismatch: Mismatch
    budget: Budget
    usage: Usage
    hints: tuple[str, ...] = ()

    @property
    def is_open(self) -> bool:
        return self.usage.budgets > 1 and not self.budget.is_final

    @property
    def may_flip(self) -> bool:
        """In float64, no input lies so near a kink by chance."""
        return self.mismatch.is_of_gradient and self.budget.precision != torch.float64

    def is_hopeless(self, rounded_in: Collection[torch.dtype]) -> bool:
        """A value that was widened from 16 bits may take many runs to move by one step."""
        is_widened = any(t.itemsize == 2 < self.budget.precision.itemsize for t in rounded_in)
        is_far = self.usage.is_gross or self.usage.budgets > _HOPELESS
        return is_far and not (self.may_flip or is_widened)

    def close(self) -> None:
        self.budget.is_final = True
        if not self.budget.is_moved:
            self.usage = self.budget.usage()


def _has_float32_inputs(outcome: Outcome) -> bool:
    given = outcome.step.named_arguments() if outcome.step else {}
    return any(
        tensor.is_floating_point() and tensor.dtype != torch.float64
        for tensor in leaves_in(given, torch.Tensor)
    ) or any(array.dtype in (np.float16, np.float32) for array in leaves_in(given, np.ndarray))


def _claim(outcome: Outcome, mismatch: Mismatch, typical: float) -> _Claim:
    assert outcome.cpp
    python, cpp = outcome.python.at(mismatch.path), outcome.cpp.at(mismatch.path)
    is_tensor = isinstance(python, Snapshot)
    precision = precision_of(python, cpp, not is_tensor and _has_float32_inputs(outcome))
    typical = typical if mismatch.path == ("output",) else 0
    budget = Budget(python, cpp, precision, typical, mismatch.is_of_gradient)
    return _Claim(outcome, mismatch, budget, budget.usage())


def _open(claims: Mapping[int, list[_Claim]]) -> dict[int, list[_Claim]]:
    found = {index: [claim for claim in own if claim.is_open] for index, own in claims.items()}
    return {index: own for index, own in found.items() if own}


def _require_repeatable(claims: Mapping[int, list[_Claim]], replay: Replay) -> None:
    """Or whatever else changes from run to run would pass for rounding."""
    unchecked = dict(claims)
    for index, again in replay(claims.keys()):
        unchecked[index] = [
            claim
            for claim in claims[index]
            if again.at(claim.mismatch.path) != claim.outcome.python.at(claim.mismatch.path)
        ]
    for claim in (claim for own in unchecked.values() for claim in own):
        claim.hints = (_UNREPEATABLE,) * math.isfinite(claim.usage.budgets)
        claim.close()


def _close_after_a_failure(claims: Mapping[int, list[_Claim]]) -> None:
    has_failed = False
    for index, own in claims.items():
        for claim in own if has_failed else ():
            claim.budget.is_final = True
        has_failed |= index != CONSTRUCTION and any(
            claim.budget.is_final and claim.usage.budgets > 1 for claim in own
        )


def _measure(claims: Mapping[int, list[_Claim]], replay: Replay, is_ordered: bool) -> None:
    if waiting := _open(claims):
        _require_repeatable(waiting, replay)
    seeds = count()
    for runs, gain in _ROUNDS:
        for claim in (claim for own in _open(claims).values() for claim in own):
            if gain > 1 and not claim.may_flip:
                claim.close()
        if not (waiting := _open(claims)):
            return
        for seed in islice(seeds, runs):
            rounding = RandomRounding(seed, gain)
            for index, seen in replay(waiting.keys(), rounding.around):
                for claim in waiting[index]:
                    claim.budget.add_run(seen.at(claim.mismatch.path), gain)
            if not rounding.dtypes:  # no operator of torch rounds anything here
                break
        for own in waiting.values():
            for claim in own:
                claim.usage = claim.budget.usage()
            hopeless = [claim for claim in own if claim.is_hopeless(rounding.dtypes)]
            is_wrong = any(claim.mismatch.aspect == "output" for claim in hopeless)
            for claim in own if is_wrong or gain > 1 or not rounding.dtypes else hopeless:
                claim.close()
        if is_ordered:
            _close_after_a_failure(claims)


def _decide(outcome: Outcome, claims: list[_Claim]) -> None:
    assert outcome.cpp
    excused = [claim for claim in claims if claim.usage.budgets <= 1]
    # Some gradients are zero but for rounding, so all those of a call count as one value.
    groups: dict[Any, list[Usage]] = defaultdict(list)
    for claim in excused:
        mismatch = claim.mismatch
        groups["gradient" if mismatch.is_of_gradient else mismatch.path].append(claim.usage)
    hidden: dict[str, float] = {}
    for key, usages in groups.items():
        kind, size = "gradient" if key == "gradient" else "value", sum(u.size for u in usages)
        share = math.sqrt(sum(usage.hidden for usage in usages) / size) if size else 0
        hidden[kind] = max(hidden.get(kind, 0), share)
    outcome.hidden = hidden
    outcome.excuse("rounding", [claim.mismatch for claim in excused])

    judged = {}
    for claim in claims:
        if claim.usage.budgets > 1:
            python, cpp = (side.at(claim.mismatch.path) for side in (outcome.python, outcome.cpp))
            fact = Unequal(python, cpp) if isinstance(python, float) else claim.budget.values()
            judged[id(claim.mismatch)] = replace(
                claim.mismatch, fact=fact, budgets=claim.usage.budgets, hints=claim.hints
            )
    outcome.mismatches = [judged.get(id(mismatch), mismatch) for mismatch in outcome.mismatches]


def excuse_rounding(
    doubts: Doubts, replay: Replay, typical: Callable[[Outcome], float], is_ordered: bool
) -> None:
    """`typical` gives the usual size of what a call returns, if that is a plain number.

    With `is_ordered`, only the first step that differs will be reported.
    """
    claims = {
        index: [
            _claim(outcome, mismatch, typical(outcome))
            for mismatch in outcome.mismatches
            if isinstance(mismatch.fact, Inexact)
        ]
        for index, outcome in doubts.items()
    }
    _measure(claims, replay, is_ordered)
    for index, own in claims.items():
        if own:
            _decide(doubts[index], own)


def exceeds_rounding(python: Any, cpp: Any, mismatch: Mismatch) -> bool:
    """For values that no run computes, such as two constants."""
    if not isinstance(mismatch.fact, Inexact):
        return True
    budget = Budget(python, cpp, precision_of(python, cpp, False))
    budget.is_final = True
    return budget.usage().budgets > 1
