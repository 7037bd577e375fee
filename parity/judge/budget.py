"""The rounding budget of one value: how far from Python's a right port's may lie.

docs/verdicts.md describes the rule. The constants here and in random_rounding.py are all of it.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from parity.core.model.mismatch import Values
from parity.core.values.crossing import Single
from parity.core.values.snapshot import Array, Snapshot
from parity.judge.compare import errors_between, is_vector, values_in


@dataclass(frozen=True)
class _Least:
    """The least noise of a value, in eps of its size."""

    seen: float  # where runs have measured the noise
    unseen: float  # where it comes from arithmetic that they cannot see, as in numpy


# By the bytes of an element.
_LEAST_NOISE = {2: _Least(0.35, 0.7), 4: _Least(2.0, 8.0), 8: _Least(8192.0, 8192.0)}
_REACH = 1000
_LINE_MARGIN = 4  # on the median of a row or column, which rests on few values
_GROSS = 3  # budgets
_FLIP = 2  # times the farthest that the runs before have moved a value
_SAMPLED, _SAMPLED_IN_A_LINE, _SHORTEST_LINE = 4096, 48, 8


def _overall_limit(count: int) -> float:
    """For the root mean square of so many errors, in units of their noise."""
    return 2 + 2.5 / math.sqrt(count)


def _single_limit(count: int, precision: torch.dtype) -> float:
    """For the worst of them. Errors have heavy tails, for which 32 bits leave more room."""
    return (4.5 + 1.25 * math.log10(count)) * (1 if precision.itemsize == 2 else 3)


def _typical_of_lines(noise: Array, axis: int) -> Array:
    """The median, zeros aside. It is infinite for a line that has too few values to tell."""
    step = max(1, noise.shape[axis] // _SAMPLED_IN_A_LINE) | 1
    sample = noise[::step] if axis == 0 else noise[:, ::step]
    counts = (sample > 0).sum(axis, keepdims=True)
    ordered = np.sort(np.where(sample > 0, sample, np.inf), axis)
    medians = np.take_along_axis(ordered, np.maximum(counts - 1, 0) // 2, axis)
    return np.where(counts >= _SHORTEST_LINE, medians, np.inf)


def _pooled(noise: Array, is_live: Array, width: int, reach: float) -> Array:
    """A few runs say little about one element, so each gets at least what its neighbours show.

    That is the least of the medians of its row, its column and the whole, and at most `reach` times
    its own. Only elements that move or differ count. So large values, such as those of a mask,
    cover for no fault in small ones.
    """
    live = np.where(is_live, noise, 0)
    moved = live[live > 0]
    sample = np.sort(moved[:: max(1, len(moved) // _SAMPLED) | 1])
    least = sample[(len(sample) - 1) // 2] if len(sample) else 0
    if 1 < width < len(noise) and len(noise) % width == 0:
        rows = live.reshape(-1, width)
        lines = np.minimum(_typical_of_lines(rows, 0), _typical_of_lines(rows, 1))
        least = np.minimum(_LINE_MARGIN * lines, least).ravel()
    return np.where(noise > 0, np.clip(least, noise, reach * noise), least)


def _parts(value: Any) -> Iterator[Array]:
    if not isinstance(value, Snapshot):
        return iter([np.array(value, np.float64, ndmin=1)])
    return (part.astype(np.float32) if part.itemsize == 2 else part for part in value.parts())


def _have_one_form(python: Any, value: Any) -> bool:
    if isinstance(python, Snapshot):
        return isinstance(value, Snapshot) and value.header == python.header
    return (isinstance(value, float) or is_vector(value)) and np.shape(value) == np.shape(python)


def jitter_between(first: Any, again: Any) -> float:
    """How far a value moved from one run to the next, as a share of its largest element."""
    if not _have_one_form(first, again):
        return math.inf
    moved = largest = 0.0
    for ours, its in zip(_parts(first), _parts(again), strict=True):
        moved = max(moved, float(errors_between(ours, its).max(initial=0)))
        largest = max(largest, float(abs(ours).max(initial=0, where=np.isfinite(ours))))
    return moved / largest if largest else math.inf


def _fits_float32(value: Any) -> bool:
    """A whole number fits by chance, such as one that a port has cut short."""
    numbers = np.array(value, np.float64)
    with np.errstate(all="ignore"):
        return bool((numbers.astype(np.float32) == numbers).all() and (numbers % 1).any())


def precision_of(python: Any, cpp: Any, has_float32_inputs: bool) -> torch.dtype:
    """A plain number is a double in Python, whatever it was computed in."""
    if isinstance(python, Snapshot):
        return python.dtype.to_real()
    is_single = isinstance(cpp[0] if isinstance(cpp, list) else cpp, Single)
    return torch.float32 if is_single or has_float32_inputs or _fits_float32(cpp) else torch.float64


@dataclass(frozen=True)
class Usage:
    budgets: float  # above 1, the values differ
    at_least: float  # the same, were every element as noisy as the noisiest
    is_gross: bool  # many elements are over it several times
    # Sums of squares: of the largest fault that would pass, and of the values.
    hidden: float
    size: float


@dataclass(frozen=True)
class Pooling:
    """What a replay needs for `_pooled`, which depends on the elements that differ."""

    width: int
    reach: float
    floor: float  # the least noise of all


@dataclass(frozen=True)
class Allowance:
    """How far a value may lie from Python's, for a port that has not run yet."""

    noise: Array  # of each element
    worst: float  # the limit on any one error, in units of its noise
    # The elements that rounding moves. Over them and those that differ, the root mean square of
    # the errors is limited too. It is None for the user's own tolerances, which have no such limit.
    moves: Array | None = None
    unstable: Array | None = None  # the elements that are finite in some runs only
    pooling: Pooling | None = None  # if the noise has yet to be pooled
    part: int | None = None  # the elements that are judged together, if not all

    @property
    def of_a_number(self) -> float:
        limit = self.worst if self.moves is None else min(self.worst, _overall_limit(1))
        return float(self.noise[0]) * limit


class Budget:
    """`typical` is the size of the values that a lone number is one of."""

    def __init__(
        self,
        python: Any,
        cpp: Any,
        precision: torch.dtype,
        typical: float = 0,
        is_gradient: bool = False,
    ) -> None:
        self._python, self._cpp, self.precision = python, cpp, precision
        self._typical = typical * (_LEAST_NOISE[8].unseen if precision == torch.float64 else 1)
        self._shape = python.shape if isinstance(python, Snapshot) else np.shape(python)
        self._is_gradient = is_gradient
        self._limit = _single_limit(max(1, math.prod(self._shape)), precision)
        self._farthest: list[Array] = []  # for each element, of all runs from Python's value
        self._unstable: list[Array | None] = []  # finite in some runs only
        self.runs = 0
        self._last: list[tuple[Array, Array, Array, Array]] = []  # measure, if the value is small
        self.is_final = False  # no more runs will come

    @property
    def is_moved(self) -> bool:
        return any(part.any() for part in self._farthest)

    @property
    def is_near_overflow(self) -> bool:
        largest = torch.finfo(self.precision).max
        parts = (part for side in (self._python, self._cpp) for part in _parts(side))
        return any((np.isfinite(part) & (abs(part) > largest / 2)).any() for part in parts)

    @np.errstate(all="ignore")
    def add_run(self, value: Any, gain: float = 1) -> None:
        """Takes the value of a run with random rounding, unless that run took another course."""
        python = self._python
        if not _have_one_form(python, value):
            return
        self.runs += 1
        for number, (ours, moved) in enumerate(zip(_parts(python), _parts(value), strict=True)):
            distance = errors_between(ours, moved)
            if number == len(self._farthest):
                self._farthest.append(np.zeros_like(distance))
                self._unstable.append(None)
            if (is_unstable := distance == np.inf).any():
                distance[is_unstable], known = 0, self._unstable[number]
                self._unstable[number] = is_unstable if known is None else is_unstable | known
            if gain > 1:  # larger errors move a value in proportion, and what is more has flipped
                far = self._farthest[number]
                is_flipped = distance > _FLIP * gain * _pooled(far, far > 0, 1, np.inf)
                distance = np.where(is_flipped, distance, distance / gain)
            np.maximum(self._farthest[number], distance, out=self._farthest[number])

    def _before_pooling(self, number: int, ours: Array) -> tuple[Array, Pooling]:
        """The noise that each element of a part shows by itself, and how its neighbours count."""
        info, itemsize = torch.finfo(self.precision), self.precision.itemsize
        # What is computed in float32 and returned in 16 bits may not move at all.
        is_steady = self.runs > 0 and itemsize == 2
        is_seen = isinstance(self._python, Snapshot) and (
            self.is_moved or is_steady or not self.is_final
        )
        # Autograd adds up the uses of a 16-bit tensor in 16 bits, and a port may have more of them.
        is_summed = self._is_gradient and itemsize == 2
        least = _LEAST_NOISE[itemsize]
        share = (least.seen if is_seen and not is_summed else least.unseen) * info.eps
        sizes = abs(ours)
        noise = np.maximum(share * np.where(np.isfinite(sizes), sizes, 0), self._typical * info.eps)
        if self._farthest:
            # The farthest of so many normal draws lies about this many deviations out.
            deviations = 0.8 + 0.46 * math.log(self.runs)
            noise = np.maximum(noise, self._farthest[number] / deviations)
        # Of many values, some are tiny by chance. Without runs, only their neighbours show it.
        reach = _REACH if is_seen else max(_REACH, 100 * math.prod(self._shape))
        return noise, Pooling(self._shape[-1] if self._shape else 1, reach, info.tiny * info.eps)

    def _noise(self, number: int, ours: Array, differs: Array | bool) -> tuple[Array, Array]:
        """The noise of each element of a part, and which of them move or differ."""
        noise, pooling = self._before_pooling(number, ours)
        is_live = np.broadcast_to(differs, ours.shape)
        if self._farthest:
            is_live = is_live | (self._farthest[number] > 0)
        # A gradient is a sum that may cancel, so its size says little of its noise.
        if self._is_gradient:
            noise = _pooled(noise, noise > 0, 1, np.inf)
        else:
            noise = _pooled(noise, is_live, pooling.width, pooling.reach)
        return np.maximum(noise, pooling.floor), is_live

    def _measured(self) -> Iterator[tuple[Array, Array, Array, Array]]:
        """For each part: both sides' elements, their errors in units of noise, and that noise.

        The noise is given as zero where nothing moves or differs.
        """
        pairs = zip(_parts(self._python), _parts(self._cpp), strict=True)
        for number, (ours, theirs) in enumerate(pairs):
            errors = errors_between(ours, theirs)
            noise, is_live = self._noise(number, ours, errors > 0)
            if self._unstable and (is_unstable := self._unstable[number]) is not None:
                errors[is_unstable & (errors == np.inf)] = 0
            yield ours, theirs, errors / noise, np.where(is_live, noise, 0)

    @np.errstate(all="ignore")
    def allowance(self) -> Allowance:
        """Returns the rule of `usage` as data, for a replay. No more runs may come."""
        noises, moves, unstable, pooling = [], [], [], None
        for number, ours in enumerate(_parts(self._python)):
            noise, is_moved = self._noise(number, ours, False)
            if not self._is_gradient and math.prod(self._shape) > 1:
                noise, pooling = self._before_pooling(number, ours)
            is_unstable = self._unstable[number] if self._unstable else None
            noises.append(noise)
            moves.append(is_moved)
            unstable.append(np.zeros(len(ours), bool) if is_unstable is None else is_unstable)
        return Allowance(
            # A replay takes infinite noise for the mark of an unstable element in an older file.
            np.nan_to_num(np.concatenate(noises)),
            self._limit,
            np.concatenate(moves),
            np.concatenate(unstable),
            pooling,
            len(noises[0]) if len(noises) > 1 else None,
        )

    @np.errstate(all="ignore")
    def usage(self) -> Usage:
        budgets = at_least = hidden = size = 0.0
        is_gross = False
        self._last = list(self._measured()) if math.prod(self._shape) <= _SAMPLED else []
        for ours, _, errors, noise in self._last or self._measured():
            counted = noise > 0  # or constants and zeros would water the errors down
            if count := int(np.count_nonzero(counted)):
                overall = _overall_limit(count)
                spread = math.sqrt(np.square(errors, dtype=np.float64).sum() / count)
                budgets = max(budgets, float(errors.max()) / self._limit, spread / overall)
                at_least = max(at_least, float((errors * noise).max() / noise.max()) / self._limit)
                far = np.count_nonzero(errors > _GROSS * overall)
                is_gross |= bool(far > max(_SHORTEST_LINE, count / 4))
                if budgets > 1:  # so nothing is hidden
                    continue
                counted &= np.isfinite(ours)
                hidden += overall**2 * float(np.square(noise[counted], dtype=np.float64).sum())
                size += float(np.square(abs(ours[counted]), dtype=np.float64).sum())
        return Usage(budgets, at_least, is_gross, hidden, size)

    @np.errstate(all="ignore")
    def values(self) -> Values:
        """The elements that a budget which is overspent is spent on."""
        for limit in (self._limit, 2):
            parts = (
                (ours, its, errors > limit)
                for ours, its, errors, _ in self._last or self._measured()
            )
            if found := values_in(parts, self._shape):
                return found
        raise AssertionError("the budget was not overspent")
