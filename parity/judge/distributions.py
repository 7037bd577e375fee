"""Compares the distributions of values that the two sides make from other random numbers.

Each side runs under many seeds of its own, and the runs are paired. If the distributions are equal,
the difference in any feature of a pair is as likely to be positive as negative. The sum of these
differences then exceeds `t` times the root of their squares with a probability of at most
2 exp(-t^2 / 2), by Hoeffding's inequality. So no distribution is assumed.
"""

from __future__ import annotations

import math
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations, islice

import numpy as np
import torch
from torch import Tensor

from parity.core.model.case import Checks
from parity.core.model.notes import Note, Remark

_FALSE_ALARMS = 1e-6  # the probability of one, in a whole comparison
# The features of an element are sines and cosines of these multiples of its standard score. They
# are bounded, so heavy tails do no harm, and smooth, so rounding does none either.
_FREQUENCIES = (1.0, 2.0, 3.5)
_SLACK = 0.002  # in a standard score, which rounding may add to it
_SCORES_OF_NONFINITE = {"nan": 4.0, "posinf": 5.0, "neginf": -5.0}
_MOST_PAIRS = 16  # of values whose dependence on each other is compared
_MOST_PAIRED = 512  # elements of one value, each of which is paired with all others
_FEW_INTEGERS = 8
FACTORS = (0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.25)  # as their distances from 1


@dataclass(frozen=True)
class Samples:
    """One value on both sides, with the runs along the first dimension."""

    python: Tensor
    cpp: Tensor
    eps: float  # of its dtype; 0 for an integer
    floor: float = 0  # the size of the values that it may be the small difference of
    is_of_lengths: bool = False  # it holds the length and the mean of a value whose shape varies

    @property
    def size(self) -> float:
        return float(self.python.nan_to_num(0, 0, 0).square().mean().sqrt())


@dataclass(frozen=True)
class _Scores:
    python: Tensor
    cpp: Tensor
    signs: Tensor  # of each element's mean, in which direction a wrong factor moves it


def _scores(samples: Samples, checks: Checks) -> _Scores:
    """Standard scores by the mean and deviation of both sides, which favours neither."""
    both = torch.cat([samples.python, samples.cpp])
    finite = both.nan_to_num(0, 0, 0)
    deviation, mean = torch.std_mean(finite, 0, correction=0)
    if not samples.eps:
        rounding = torch.zeros(())
    elif checks.has_tolerances:
        rounding = (checks.atol or 0) + max(checks.rtol or 0, samples.eps) * mean.abs()
    else:
        width = 2 * samples.eps if samples.eps > 1e-6 else max(100 * samples.eps, 1e-10)
        rounding = width * (mean.abs() + max(samples.size, samples.floor))
    unit = (deviation + rounding / _SLACK).clamp_min(torch.finfo(both.dtype).tiny)
    scores = ((both - mean) / unit).nan_to_num(**_SCORES_OF_NONFINITE).float()
    python, cpp = scores.chunk(2)
    return _Scores(python, cpp, mean.sign().float())


def _excess(differences: Tensor, slack: float) -> Tensor:
    """The `t` of each column, after taking off what rounding could explain."""
    total = differences.sum(0).abs() - slack * len(differences)
    return total / differences.square().sum(0).sqrt().clamp_min(1e-30)


def _means(differences: Tensor, weights: Tensor) -> Tensor:
    """Over all elements of each run, plain and weighted. A small fault in all of them adds up."""
    flat = differences.reshape(len(differences), -1)
    return torch.stack([flat.mean(1), (flat * weights.flatten()).mean(1)], 1)


def _of_elements(scores: _Scores) -> tuple[Tensor, Tensor]:
    """The worst `t` of each element by itself, and that of all together."""
    alone, together = [], []
    for frequency in _FREQUENCIES:
        for wave in (torch.sin, torch.cos):
            differences = wave(frequency * scores.python) - wave(frequency * scores.cpp)
            alone.append(_excess(differences, frequency * _SLACK))
            together.append(_excess(_means(differences, scores.signs), frequency * _SLACK))
    return torch.stack(alone).amax(0), torch.stack(together).max()


def _of_categories(samples: Samples) -> tuple[Tensor, Tensor]:
    """As `_of_elements`, for integers, whose order may mean nothing, as that of tokens does.

    The first half of the runs learns which values each side prefers, and the second tests that.
    """
    half = len(samples.python) // 2
    python, cpp = (side.reshape(len(side), -1).t() for side in (samples.python, samples.cpp))
    learned = [side[:, :half].sort().values.contiguous() for side in (python, cpp)]

    def preference(tested: Tensor) -> Tensor:
        tested = tested[:, half:].contiguous()
        ours, theirs = (
            torch.searchsorted(seen, tested, right=True) - torch.searchsorted(seen, tested)
            for seen in learned
        )
        return ((ours - theirs) / (ours + theirs + 1)).t()

    differences = preference(python) - preference(cpp)
    return _excess(differences, 0).view(samples.python.shape[1:]), _excess(differences.mean(1), 0)


def _worst_element(samples: Samples, scores: _Scores) -> tuple[float, int]:
    """The largest `t` of a value, and the flat index of the element that shows it best."""
    tests = [_of_elements(scores)]
    if not samples.eps:
        tests.append(_of_categories(samples))
    alone = torch.stack([each.float() for each, _ in tests]).amax(0)
    return float(max(alone.max(), *(together for _, together in tests))), int(alone.argmax())


def _dependence(first: _Scores, second: _Scores) -> float:
    """The `t` for how the elements in the same places of two values move together."""
    differences = first.python.sin() * second.python.sin() - first.cpp.sin() * second.cpp.sin()
    return float(_excess(_means(differences, first.signs * second.signs), 2 * _SLACK).max())


def _neighbours(scores: _Scores) -> Iterator[tuple[_Scores, _Scores]]:
    """All elements but the last along a dimension, with all but the first."""

    def part(dim: int, start: int) -> _Scores:
        length = scores.signs.shape[dim] - 1
        sides = (side.narrow(dim + 1, start, length) for side in (scores.python, scores.cpp))
        return _Scores(next(sides), next(sides), scores.signs.narrow(dim, start, length))

    for dim, size in enumerate(scores.signs.shape):
        if size > 1:
            yield part(dim, 0), part(dim, 1)


def _of_any_two(scores: _Scores) -> float:
    """The largest `t` for how any two of a value's first elements move together."""
    ours, theirs = (
        side.reshape(len(side), -1)[:, :_MOST_PAIRED].sin().double()
        for side in (scores.python, scores.cpp)
    )
    total = (ours.t() @ ours - theirs.t() @ theirs).abs() - 2 * _SLACK * len(ours)
    both = ours * theirs
    squares = ours.square().t() @ ours.square() + theirs.square().t() @ theirs.square()
    return float((total / (squares - 2 * both.t() @ both).clamp_min(1e-9).sqrt()).max())


def _derived(samples: Samples, summarize: Callable[[Tensor], Tensor]) -> Samples:
    python, cpp = (summarize(side.reshape(len(side), -1)) for side in (samples.python, samples.cpp))
    return replace(samples, python=python.double(), cpp=cpp.double())


def _summaries(samples: Samples) -> Iterator[tuple[str, Samples]]:
    """What a whole value has to be, as a permutation has to hold each index once."""
    count = samples.python[0].numel()
    if count == 1:
        return
    yield "sorted", _derived(samples, lambda runs: runs.sort().values)
    yield "nonfinite", _derived(samples, lambda runs: (~runs.isfinite()).sum(1))
    if not samples.eps:
        ends = torch.stack(torch.cat([samples.python, samples.cpp]).aminmax())
        yield "ends", _derived(samples, lambda runs: (runs[..., None] == ends).sum(1))
        yield "distinct", _derived(samples, lambda runs: (runs.sort().values.diff() != 0).sum(1))
        yield "fixed", _derived(samples, lambda runs: (runs == torch.arange(count)).sum(1))


def _paired_rows(first: Samples, second: Samples) -> Samples:
    """A number that stays the same if two values are shuffled alike, and only then."""

    def products(ours: Tensor, its: Tensor) -> Tensor:
        rows = [
            each.nan_to_num(0, 0, 0).reshape(*each.shape[:2], -1).mean(2) for each in (ours, its)
        ]
        return (rows[0] * rows[1]).mean(1)

    python, cpp = products(first.python, second.python), products(first.cpp, second.cpp)
    eps = max(first.eps, second.eps, torch.finfo(torch.float64).eps)
    size = max(first.size, first.floor) * max(second.size, second.floor)
    return Samples(python, cpp, eps, size)


def _limit(values: Sequence[Samples]) -> float:
    """The `t` that no feature of these values reaches by chance."""
    counts = [value.python[0].numel() for value in values]
    of_elements = sum(2 * (count + 8) for count in counts) * (2 * len(_FREQUENCIES) + 1)
    of_pairs = sum(min(count, _MOST_PAIRED) ** 2 for count in counts) + 32 * _MOST_PAIRS
    return math.sqrt(2 * math.log(2 * (of_elements + of_pairs) / _FALSE_ALARMS))


def _description(samples: Samples, worst: int) -> Note:
    facts = {}
    for side, runs in (("python", samples.python), ("cpp", samples.cpp)):
        element = runs.reshape(len(runs), -1)[:, worst]
        facts[f"{side}_mean"], facts[f"{side}_deviation"] = element.mean(), element.std()
        facts[f"{side}_least"], facts[f"{side}_most"] = element.min(), element.max()
    index = [int(n) for n in np.unravel_index(worst, samples.python.shape[1:])]
    numbers = {name: float(number) for name, number in facts.items()}
    return Remark.OTHER_DISTRIBUTION(seeds=len(samples.python), index=str(index), **numbers)


@dataclass(frozen=True)
class _Test:
    checks: Checks
    limit: float

    def differs(self, samples: Samples) -> bool:
        return _worst_element(samples, _scores(samples, self.checks))[0] > self.limit

    def of_a_value(self, samples: Samples, scores: _Scores) -> Note | None:
        seeds = len(samples.python)
        excess, worst = _worst_element(samples, scores)
        if samples.is_of_lengths:
            return (
                Remark.OTHER_SUMMARY(seeds=seeds, summary="length") if excess > self.limit else None
            )
        if excess > self.limit:
            return _description(samples, worst)
        pairs = (_dependence(*pair) for pair in _neighbours(scores))
        if max(_of_any_two(scores), max(pairs, default=0)) > self.limit:
            return Remark.OTHER_DEPENDENCE(seeds=seeds)
        for name, summary in _summaries(samples):
            if self.differs(summary):
                return Remark.OTHER_SUMMARY(seeds=seeds, summary=name)
        return None

    def of_two_values(self, values: Sequence[Samples], scores: Sequence[_Scores]) -> Note | None:
        """A backward pass that draws its mask anew has the right distribution by itself."""
        (first, second), seeds = values, len(values[0].python)
        if first.python.shape == second.python.shape and _dependence(*scores) > self.limit:
            return Remark.OTHER_DEPENDENCE(seeds=seeds)
        if first.python.dim() > 1 and self.differs(_paired_rows(first, second)):
            return Remark.OTHER_SUMMARY(seeds=seeds, summary="pairing")
        return None


def other_distributions(values: Sequence[Samples], checks: Checks) -> dict[int, Note]:
    """How each value differs, by its position, if it does."""
    test, scores = _Test(checks, _limit(values)), [_scores(each, checks) for each in values]
    facts = map(test.of_a_value, values, scores)
    if found := {position: fact for position, fact in enumerate(facts) if fact}:
        return found
    pairs = combinations(range(len(values)), 2)
    alike = ((a, b) for a, b in pairs if values[a].python.shape[:2] == values[b].python.shape[:2])
    for a, b in islice(alike, _MOST_PAIRS):
        if fact := test.of_two_values((values[a], values[b]), (scores[a], scores[b])):
            found[b] = fact
    return found


def smallest_factor(values: Sequence[Samples], checks: Checks) -> float:
    """The least of `FACTORS` at which C++'s values, so scaled, would have been found to differ."""
    test = _Test(checks, _limit(values))

    def shows(factor: float) -> bool:
        # Scaled integers would show at once for being no integers, so they count as floats.
        eps = torch.finfo(torch.float64).eps
        scaled = (replace(v, cpp=v.cpp * (1 + factor), eps=v.eps or eps) for v in values)
        return any(map(test.differs, scaled))

    position = bisect_left(FACTORS, True, key=shows)
    return FACTORS[position] if position < len(FACTORS) else math.inf


def has_rare_values(samples: Samples) -> bool:
    """Whether it is a few integers, such as a token, most of whose values have come only once."""
    if samples.eps or samples.python[0].numel() > _FEW_INTEGERS:
        return False
    first = samples.python.reshape(len(samples.python), -1)[:, 0]
    return len(first.unique()) > len(first) / 4


def smallest_probability(values: Sequence[Samples]) -> float:
    """About the least change in the probability of one element's value that would be found."""
    return _limit(values) * math.sqrt(0.5 / len(values[0].python))
