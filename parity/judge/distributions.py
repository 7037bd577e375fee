"""Compares the distributions of values that the two sides make from other random numbers.

Each side runs under many seeds of its own, and the runs are paired. If the distributions are equal,
the difference in any feature of a pair is as likely to be positive as negative. The sum of these
differences then exceeds `t` times the root of their squares with a probability of at most
2 exp(-t^2 / 2), by Hoeffding's inequality. So no distribution is assumed.
"""

from __future__ import annotations

import math
from bisect import bisect_left
from collections.abc import Iterator, Sequence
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
FACTORS = (0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.25)  # as their distances from 1


@dataclass(frozen=True)
class Samples:
    """One value on both sides, with the runs along the first dimension."""

    python: Tensor
    cpp: Tensor
    eps: float  # of its dtype; 0 for an integer
    floor: float = 0  # the size of the values that it may be the small difference of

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


def _limit(values: Sequence[Samples]) -> float:
    """The `t` that no feature of these values reaches by chance."""
    elements = sum(value.python[0].numel() + 2 + value.python.dim() for value in values)
    features = 2 * len(_FREQUENCIES) * elements + 2 * _MOST_PAIRS
    return math.sqrt(2 * math.log(2 * features / _FALSE_ALARMS))


def _summary(samples: Samples, worst: int) -> Note:
    facts = {}
    for side, runs in (("python", samples.python), ("cpp", samples.cpp)):
        element = runs.reshape(len(runs), -1)[:, worst]
        facts[f"{side}_mean"], facts[f"{side}_deviation"] = element.mean(), element.std()
        facts[f"{side}_least"], facts[f"{side}_most"] = element.min(), element.max()
    index = [int(n) for n in np.unravel_index(worst, samples.python.shape[1:])]
    numbers = {name: float(number) for name, number in facts.items()}
    return Remark.OTHER_DISTRIBUTION(seeds=len(samples.python), index=str(index), **numbers)


def other_distributions(values: Sequence[Samples], checks: Checks) -> dict[int, Note]:
    """How each value differs, by its position, if it does."""
    limit, found = _limit(values), {}
    scores = [_scores(samples, checks) for samples in values]
    dependence = Remark.OTHER_DEPENDENCE(seeds=len(values[0].python))
    for position, own in enumerate(scores):
        alone, together = _of_elements(own)
        if max(alone.max(), together) > limit:
            found[position] = _summary(values[position], int(alone.argmax()))
        elif any(_dependence(*pair) > limit for pair in _neighbours(own)):
            found[position] = dependence
    if found:
        return found
    # A backward pass that draws its mask anew has the right distribution by itself.
    pairs = combinations(range(len(scores)), 2)
    alike = ((a, b) for a, b in pairs if scores[a].signs.shape == scores[b].signs.shape)
    for first, second in islice(alike, _MOST_PAIRS):
        if _dependence(scores[first], scores[second]) > limit:
            found[second] = dependence
    return found


def smallest_factor(values: Sequence[Samples], checks: Checks) -> float:
    """The least of `FACTORS` at which C++'s values, so scaled, would have been found to differ."""
    limit = _limit(values)

    def shows(factor: float) -> bool:
        for samples in values:
            scaled = replace(samples, cpp=samples.cpp * (1 + factor))
            alone, together = _of_elements(_scores(scaled, checks))
            if max(alone.max(), together) > limit:
                return True
        return False

    position = bisect_left(FACTORS, True, key=shows)
    return FACTORS[position] if position < len(FACTORS) else math.inf


def smallest_probability(values: Sequence[Samples]) -> float:
    """About the least change in the probability of one element's value that would be found."""
    return _limit(values) * math.sqrt(0.5 / len(values[0].python))
