"""The excuse `rounding`: a value that is within its rounding budget agrees."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Any

import torch

from parity.core.model.case import Case, Trial
from parity.core.model.findings import Findings
from parity.core.model.mismatch import Inexact, Mismatch, Unequal
from parity.core.model.notes import Hint, Note
from parity.core.model.observation import CONSTRUCTION, Outcome
from parity.core.model.precision import Precision
from parity.core.values.tensors import leaves_in
from parity.judge.budget import Blindness, Budget, Usage, jitter_between
from parity.judge.doubt import Doubts, Replay
from parity.judge.dtypes import dtype_of, dtypes_of, numbers_in
from parity.judge.noise import ROUNDS, Noise, Round
from parity.judge.random_rounding import Arithmetic, RandomRounding

_JITTER = {1: 0, 2: 2, 4: 64, 8: 64}  # in eps of the largest element, by the bytes of one
# With a larger share of blind elements, a value counts as not judged at all. Of the gradients of a
# call, whole ones may be zero but for rounding.
_MOST_BLIND = {"value": 1 / 8, "gradient": 1 / 2}


@dataclass
class _Claim:
    outcome: Outcome
    mismatch: Mismatch
    budget: Budget
    usage: Usage
    is_of_a_port: bool
    hints: tuple[Note, ...] = ()
    is_open: bool = True
    needs_a_flip: bool = False  # nothing else could explain it

    @property
    def has_equal_output(self) -> bool:
        return bool(self.outcome.cpp and self.outcome.cpp.output == self.outcome.python.output)

    def takes(self, round_: Round) -> bool:
        # In float64, nothing lies so near a kink by chance. But a port whose output has other bits
        # may have missed a kink that Python hits exactly.
        is_exact = self.budget.precision.spelling == str(torch.float64) and self.has_equal_output
        may_flip = self.mismatch.is_of_gradient and not is_exact
        return self.is_open and (may_flip if round_.gain > 1 else not self.needs_a_flip)

    def review(self, round_: Round, last: RandomRounding) -> None:
        usage = self.usage = self.budget.usage()
        self.is_open = usage.budgets > round_.agrees_below
        self.hints = () if self.budget.runs else (Hint.FRAGILE(),)
        # In 16 bits, a value that was widened or may overflow can take many runs to make one step.
        is_slow = any(dtype.itemsize == 2 for dtype in last.dtypes) and (
            self.budget.dtype.itemsize > 2 or self.budget.is_near_overflow
        )
        is_far = usage.at_least > round_.hopeless_above or (usage.is_gross and round_.runs > 1)
        if (is_far and not is_slow) or not last.has_rounded:
            self.needs_a_flip = True
            if not (self.takes(ROUNDS[-1]) and last.has_rounded and math.isfinite(usage.budgets)):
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
        return replace(
            self.mismatch, fact=fact, budgets=self.usage.budgets, tolerances=None, hints=self.hints
        )

    def close(self) -> None:
        self.is_open, self.budget.is_final = False, True
        if not self.budget.is_moved:
            self.usage = self.budget.usage()


Claims = Mapping[int, list[_Claim]]  # by the indices of their steps


def _unit_of(outcome: Outcome, mismatch: Mismatch) -> float:
    """A cotangent has the size 1. A lone number has no neighbours, so it goes by its arguments."""
    if mismatch.is_of_gradient:
        return 1
    if not (outcome.step and isinstance(outcome.python.at(mismatch.path), float)):
        return 0
    given = leaves_in(outcome.step.named_arguments(), int | float)  # type: ignore[arg-type]
    return float(min(1, max(map(abs, given), default=0)))


def _claims(
    case: Case,
    doubts: Doubts,
    mismatches: Mapping[int, Iterable[Mismatch]],
    replay: Replay,
    declared: Precision | None,
) -> Claims:
    pairs = {
        (index, mismatch.path): (doubts[index].python.at(mismatch.path), cpp.at(mismatch.path))
        for index, own in mismatches.items()
        if (cpp := doubts[index].cpp)
        for mismatch in own
    }
    dtypes = dtypes_of(doubts, pairs, replay)

    def claim(index: int, mismatch: Mismatch) -> _Claim:
        key, outcome = (index, mismatch.path), doubts[index]
        is_gradient, tolerances = mismatch.is_of_gradient, mismatch.tolerances
        unit = _unit_of(outcome, mismatch)
        budget = Budget(*pairs[key], dtypes[key], is_gradient, declared, tolerances, unit)
        # Initial parameters are drawn or constant, so no run would move them.
        is_initial = case.checks.initial_weights and not outcome.step
        budget.is_final = is_initial and mismatch.path[0] == "parameters"
        usage = budget.usage()
        is_open = usage.budgets > 1 and not budget.is_final
        return _Claim(
            outcome, mismatch, budget, usage, case.policy.is_hand_written, is_open=is_open
        )

    return {index: [claim(index, each) for each in own] for index, own in mismatches.items()}


def _looks_wrong(claim: _Claim) -> bool:
    return not claim.mismatch.is_of_gradient and claim.usage.at_least > ROUNDS[0].hopeless_above


def _those(claims: Claims, is_wanted: Callable[[_Claim], bool]) -> Claims:
    found = {index: list(filter(is_wanted, own)) for index, own in claims.items()}
    return {index: own for index, own in found.items() if own}


def is_repeated(first: Any, again: Any, dtype: torch.dtype, device: str) -> bool:
    """An accelerator's atomic additions come in another order each time."""
    if first == again or device == "cpu":
        return bool(first == again)
    return jitter_between(first, again) <= _JITTER[dtype.itemsize] * torch.finfo(dtype).eps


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
                claim.budget.dtype,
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


def _by_arithmetic(
    claims: Claims, declared: Precision | None
) -> dict[Arithmetic, list[tuple[int, _Claim]]]:
    """Groups the claims that can share their runs. No call's budget depends on another call."""
    groups = defaultdict(list)
    for index, own in claims.items():
        for claim in own:
            numbers = numbers_in([claim.budget.dtype]) if claim.is_of_a_port else None
            rounds_whole_numbers = not claim.has_equal_output
            groups[Arithmetic(declared, numbers, rounds_whole_numbers)].append((index, claim))
    return groups


def _measure(claims: Claims, replay: Replay, is_ordered: bool, declared: Precision | None) -> None:
    noise = Noise(replay)
    for round_ in ROUNDS:
        _close_what_cannot_matter(claims, is_ordered)
        waiting = _those(claims, partial(_Claim.takes, round_=round_))
        for arithmetic, alike in _by_arithmetic(waiting, declared).items():
            budgets = {(index, claim.mismatch.path): claim.budget for index, claim in alike}
            last = noise.measure(budgets, round_, arithmetic)
            for _, claim in alike:
                claim.review(round_, last)
    for claim in chain(*claims.values()):
        if claim.is_open:
            claim.close()


def _measure_suspects(
    case: Case, trial: Trial, claims: Claims, replay: Replay, declared: Precision | None
) -> None:
    """What looks plainly wrong goes first, since it saves most of the work if it is."""
    suspects = _those(claims, _looks_wrong)
    if case.is_expected:
        for own in suspects.values():
            alone = replace(own[0].outcome, findings=Findings([own[0].judged()]))
            if case.is_expected(trial, alone):
                for claim in own:
                    claim.is_open = False
    _measure(suspects, replay, trial.is_ordered, declared)
    # The gradients of a wrong output need no backward pass.
    for index, own in suspects.items():
        if any(claim.has_failed and claim.mismatch.aspect == "output" for claim in own):
            for claim in claims[index]:
                claim.is_open &= not claim.mismatch.is_of_gradient


def _hidden(excused: Iterable[_Claim]) -> dict[str, float]:
    """Returns how large a fault could have hidden, as a share of a value and of a gradient."""
    groups: dict[Any, Blindness] = defaultdict(Blindness)
    for claim in excused:
        mismatch = claim.mismatch
        groups["gradient" if mismatch.is_of_gradient else mismatch.path] += claim.usage.blindness
    hidden: dict[str, float] = {}
    for key, whole in groups.items():
        kind = "gradient" if key == "gradient" else "value"
        share = min(math.sqrt(whole.hidden / whole.size), 1) if whole.size else 0
        is_blind = whole.blind > _MOST_BLIND[kind] * whole.count
        hidden[kind] = max(hidden.get(kind, 0), 1 if is_blind else share)
    return hidden


def _decide(outcome: Outcome, claims: list[_Claim]) -> None:
    excused = [claim for claim in claims if claim.usage.budgets <= 1]
    outcome.hidden = _hidden(claim for claim in excused if not claim.mismatch.tolerances)
    outcome.findings.excuse("rounding", [claim.mismatch for claim in excused])
    for claim in claims:
        if claim.usage.budgets > 1:
            judged = claim.judged()
            outcome.findings.describe(
                claim.mismatch,
                *claim.hints,
                fact=judged.fact,
                budgets=judged.budgets,
                tolerances=None,
            )


def excuse_rounding(case: Case, trial: Trial, doubts: Doubts, replay: Replay, device: str) -> None:
    """Judges by the most exact grade of a declared precision first, since that hides the least."""
    waiting = {
        index: [mismatch for mismatch in outcome.mismatches if isinstance(mismatch.fact, Inexact)]
        for index, outcome in doubts.items()
    }
    settled: dict[int, list[_Claim]] = defaultdict(list)
    grades = case.checks.precision.grades() if case.checks.precision else (None,)
    for grade in grades:
        claims = _claims(case, doubts, waiting, replay, grade)
        if not case.checks.is_repeatable and (open_ := _those(claims, lambda claim: claim.is_open)):
            _require_repeatable(open_, replay, device)
        _measure_suspects(case, trial, claims, replay, grade)
        _measure(claims, replay, trial.is_ordered, grade)
        for index, own in claims.items():
            is_last = grade is grades[-1]
            settled[index] += [claim for claim in own if is_last or not claim.has_failed]
            waiting[index] = [claim.mismatch for claim in own if claim.has_failed]
    for index, own in settled.items():
        if own:
            _decide(doubts[index], own)


def hidden_under(
    case: Case, outcome: Outcome, replay: Replay, declared: Precision
) -> dict[str, float] | None:
    """Judges the values that are over their budget again. None means that one still is."""
    over = [mismatch for mismatch in outcome.mismatches if mismatch.budgets]
    claims = _claims(case, {outcome.index: outcome}, {outcome.index: over}, replay, declared)
    _measure(claims, replay, False, declared)
    own = claims[outcome.index]
    return None if any(claim.has_failed for claim in own) else _hidden(own)


def exceeds_rounding(
    python: Any, cpp: Any, mismatch: Mismatch, declared: Precision | None = None
) -> bool:
    """Judges values that no run computes, such as two constants, by the fixed budget."""
    if not isinstance(mismatch.fact, Inexact):
        return True
    budget = Budget(python, cpp, dtype_of(python, cpp), False, declared, mismatch.tolerances)
    budget.is_final = True
    return budget.usage().budgets > 1
