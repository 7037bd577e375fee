"""The excuse `rounding`: a value that is within its rounding budget agrees."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, count, islice
from typing import Any

import numpy as np
import torch

from parity.core.model.case import Case, Trial
from parity.core.model.findings import Findings
from parity.core.model.mismatch import Inexact, Mismatch, Unequal
from parity.core.model.notes import Hint, Note
from parity.core.model.observation import CONSTRUCTION, Outcome
from parity.core.values.snapshot import Snapshot
from parity.core.values.tensors import is_inexact, leaves_in
from parity.judge.budget import Budget, Usage, jitter_between, precision_of
from parity.judge.doubt import Doubts, Replay
from parity.judge.random_rounding import RandomRounding


@dataclass(frozen=True)
class _Round:
    """Only a value that is still undecided gets the next."""

    runs: int
    agrees_below: float = 1  # budgets
    hopeless_above: float = 30
    gain: float = 1  # on the errors


# One run settles most values. The last round flips each ReLU or maximum that a port could.
ROUNDS = (_Round(1, 0.5, 10_000), _Round(2), _Round(5), _Round(12), _Round(8, gain=4))
_JITTER = {2: 2, 4: 64, 8: 64}  # in eps of the largest element, by the bytes of one


@dataclass
class _Claim:
    outcome: Outcome
    mismatch: Mismatch
    budget: Budget
    usage: Usage
    hints: tuple[Note, ...] = ()
    is_open: bool = True
    needs_a_flip: bool = False  # nothing else could explain it

    def takes(self, round_: _Round) -> bool:
        # In float64, no input lies so near a kink by chance.
        may_flip = self.mismatch.is_of_gradient and self.budget.precision != torch.float64
        return self.is_open and (may_flip if round_.gain > 1 else not self.needs_a_flip)

    def review(self, round_: _Round, rounded_in: Collection[torch.dtype]) -> None:
        usage = self.usage = self.budget.usage()
        self.is_open = usage.budgets > round_.agrees_below
        self.hints = () if self.budget.runs else (Hint.FRAGILE(),)
        # In 16 bits, a value that was widened or may overflow can take many runs to make one step.
        is_slow = any(dtype.itemsize == 2 for dtype in rounded_in) and (
            self.budget.precision.itemsize > 2 or self.budget.is_near_overflow
        )
        is_far = usage.at_least > round_.hopeless_above or (usage.is_gross and round_.runs > 1)
        if (is_far and not is_slow) or not rounded_in:
            self.needs_a_flip = True
            if not (self.takes(ROUNDS[-1]) and rounded_in and math.isfinite(usage.budgets)):
                self.close()

    @property
    def has_failed(self) -> bool:
        return not self.is_open and self.usage.budgets > 1

    def judged(self) -> Mismatch:
        """Of a claim that is over its budget."""
        assert self.outcome.cpp
        python, cpp = (
            side.at(self.mismatch.path) for side in (self.outcome.python, self.outcome.cpp)
        )
        fact = Unequal(python, cpp) if isinstance(python, float) else self.budget.values()
        return replace(self.mismatch, fact=fact, budgets=self.usage.budgets, hints=self.hints)

    def close(self) -> None:
        self.is_open, self.budget.is_final = False, True
        if not self.budget.is_moved:
            self.usage = self.budget.usage()


Claims = Mapping[int, list[_Claim]]  # by the indices of their steps


def has_float32_inputs(outcome: Outcome) -> bool:
    given = outcome.step.named_arguments() if outcome.step else {}
    return any(
        is_inexact(tensor.dtype) and tensor.dtype.to_real() != torch.float64
        for tensor in leaves_in(given, torch.Tensor)
    ) or any(
        array.dtype in (np.float16, np.float32, np.complex64)
        for array in leaves_in(given, np.ndarray)
    )


def _claim(outcome: Outcome, mismatch: Mismatch, typical: float, is_drawn: bool) -> _Claim:
    assert outcome.cpp
    python, cpp = outcome.python.at(mismatch.path), outcome.cpp.at(mismatch.path)
    is_tensor = isinstance(python, Snapshot)
    precision = precision_of(python, cpp, not is_tensor and has_float32_inputs(outcome))
    typical = typical if mismatch.path == ("output",) else 0
    budget = Budget(python, cpp, precision, typical, mismatch.is_of_gradient)
    # Initial parameters are drawn or constant, so no run would move them.
    budget.is_final = is_drawn and not outcome.step and mismatch.path[0] == "parameters"
    usage = budget.usage()
    return _Claim(
        outcome, mismatch, budget, usage, is_open=usage.budgets > 1 and not budget.is_final
    )


def _looks_wrong(claim: _Claim) -> bool:
    return not claim.mismatch.is_of_gradient and claim.usage.at_least > ROUNDS[0].hopeless_above


def _those(claims: Claims, is_wanted: Callable[[_Claim], bool]) -> Claims:
    found = {index: list(filter(is_wanted, own)) for index, own in claims.items()}
    return {index: own for index, own in found.items() if own}


def is_repeated(first: Any, again: Any, precision: torch.dtype, device: str) -> bool:
    """An accelerator's atomic additions come in another order each time."""
    if first == again or device == "cpu":
        return bool(first == again)
    return jitter_between(first, again) <= _JITTER[precision.itemsize] * torch.finfo(precision).eps


def _require_repeatable(claims: Claims, replay: Replay, device: str) -> None:
    """Reruns Python unchanged. A value that moves gets the fixed budget, so that nondeterminism is
    not measured as rounding.
    """
    unchecked = dict(claims)
    for index, again in replay(claims.keys()):
        unchecked[index] = [
            claim
            for claim in claims[index]
            if not is_repeated(
                claim.outcome.python.at(claim.mismatch.path),
                again.at(claim.mismatch.path),
                claim.budget.precision,
                device,
            )
        ]
    for claim in chain(*unchecked.values()):
        claim.hints = (Hint.UNREPEATABLE(),) if math.isfinite(claim.usage.budgets) else ()
        claim.close()


def _close_what_cannot_matter(claims: Claims, is_ordered: bool) -> None:
    """A wrong output explains a wrong gradient. A trace or script ends at its first failure."""
    is_past_a_failure = False
    for index, own in claims.items():
        failed = [claim.mismatch.aspect for claim in own if claim.has_failed]
        for claim in own:
            if claim.is_open and (is_past_a_failure or ("output" in failed and claim.needs_a_flip)):
                claim.close()
        is_past_a_failure |= is_ordered and index != CONSTRUCTION and bool(failed)


def _measure(claims: Claims, replay: Replay, is_ordered: bool) -> None:
    seeds = count()
    for round_ in ROUNDS:
        _close_what_cannot_matter(claims, is_ordered)
        if not (waiting := _those(claims, partial(_Claim.takes, round_=round_))):
            continue
        backward = any(claim.mismatch.is_of_gradient for claim in chain(*waiting.values()))
        for seed in islice(seeds, round_.runs):
            rounding = RandomRounding(seed, round_.gain)
            for index, seen in replay(waiting.keys(), rounding.around, backward=backward):
                for claim in waiting[index]:
                    claim.budget.add_run(seen.at(claim.mismatch.path), round_.gain)
        for claim in chain(*waiting.values()):
            claim.review(round_, rounding.dtypes)
    for claim in chain(*claims.values()):
        if claim.is_open:
            claim.close()


def _measure_suspects(case: Case, trial: Trial, claims: Claims, replay: Replay) -> None:
    """What looks plainly wrong goes first, since it saves most of the work if it is."""
    suspects = _those(claims, _looks_wrong)
    if case.is_expected:
        for own in suspects.values():
            alone = replace(own[0].outcome, findings=Findings([own[0].judged()]))
            if case.is_expected(trial, alone):
                for claim in own:
                    claim.is_open = False
    _measure(suspects, replay, trial.is_ordered)
    # The gradients of a wrong output need no backward pass.
    for index, own in suspects.items():
        if any(claim.has_failed and claim.mismatch.aspect == "output" for claim in own):
            for claim in claims[index]:
                claim.is_open &= not claim.mismatch.is_of_gradient


def _decide(outcome: Outcome, claims: list[_Claim]) -> None:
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
    outcome.findings.excuse("rounding", [claim.mismatch for claim in excused])
    for claim in claims:
        if claim.usage.budgets > 1:
            judged = claim.judged()
            outcome.findings.describe(
                claim.mismatch, *claim.hints, fact=judged.fact, budgets=judged.budgets
            )


def excuse_rounding(
    case: Case,
    trial: Trial,
    doubts: Doubts,
    replay: Replay,
    typical: Callable[[Outcome], float],
    device: str,
) -> None:
    """`typical` gives the usual size of what a call returns, if that is a plain number."""
    claims = {
        index: [
            _claim(outcome, mismatch, typical(outcome), case.checks.initial_weights)
            for mismatch in outcome.mismatches
            if isinstance(mismatch.fact, Inexact)
        ]
        for index, outcome in doubts.items()
    }
    if not case.checks.is_repeatable and (waiting := _those(claims, lambda claim: claim.is_open)):
        _require_repeatable(waiting, replay, device)
    _measure_suspects(case, trial, claims, replay)
    _measure(claims, replay, trial.is_ordered)
    for index, own in claims.items():
        if own:
            _decide(doubts[index], own)


def exceeds_rounding(python: Any, cpp: Any, mismatch: Mismatch) -> bool:
    """Judges values that no run computes, such as two constants, by the fixed budget."""
    if not isinstance(mismatch.fact, Inexact):
        return True
    budget = Budget(python, cpp, precision_of(python, cpp, False))
    budget.is_final = True
    return budget.usage().budgets > 1
