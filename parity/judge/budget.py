"""The rounding budget of one value: how far from Python's a right port's may lie.

docs/verdicts.md describes the rule, and cpp/replay/budget.h applies it to a recording.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import astuple, dataclass
from typing import Any

import numpy as np
import torch

from parity.core.model.mismatch import Values
from parity.core.model.precision import Precision, coarser
from parity.core.values.snapshot import Array, Snapshot
from parity.judge.compare import errors_between, is_vector, values_in

# A budget that could hide a fault of this share of a value proves little.
WIDEST_BUDGET = 0.25
# From its neighbours, an element may always get up to the first times its own noise, and never more
# than the second.
_SHORT_REACH, _REACH = 16, 1000
_PARTLY_SEEN = 4  # on the least noise, since the runs miss some arithmetic outside torch
_LINE_MARGIN = 4  # on the median of a row or column, which rests on few values
_GROSS = 3  # budgets
_FLIP = 2  # times the farthest that the runs before have moved a value
_SAMPLED, _SAMPLED_IN_A_LINE, _SHORTEST_LINE = 4096, 48, 8


def _overall_limit(count: int) -> float:
    """For the root mean square of so many errors, in units of their noise."""
    return 2 + 2.5 / math.sqrt(count)


def _single_limit(count: int, precision: Precision) -> float:
    """For the worst of them. Errors have heavy tails, for which 32 bits leave more room."""
    return (4.5 + 1.25 * math.log10(count)) * (1 if precision.is_narrow else 3)


def _typical_of_lines(noise: Array, axis: int) -> Array:
    """The median, zeros aside. It is infinite for a line that has too few values to tell."""
    step = max(1, noise.shape[axis] // _SAMPLED_IN_A_LINE) | 1
    sample = noise[::step] if axis == 0 else noise[:, ::step]
    counts = (sample > 0).sum(axis, keepdims=True)
    ordered = np.sort(np.where(sample > 0, sample, np.inf), axis)
    medians = np.take_along_axis(ordered, np.maximum(counts - 1, 0) // 2, axis)
    return np.where(counts >= _SHORTEST_LINE, medians, np.inf)


def _median(sizes: Array) -> float:
    """Returns that of the positive, finite values, or zero if there are none."""
    positive = sizes[(sizes > 0) & (sizes < np.inf)]
    sample = np.sort(positive[:: max(1, len(positive) // _SAMPLED) | 1])
    return float(sample[(len(sample) - 1) // 2]) if len(sample) else 0


@dataclass(frozen=True)
class Pooling:
    """How much noise an element gets from its neighbours."""

    width: int  # of a row
    reach: float  # times its own
    floor: float  # the least noise of all
    most: float  # beyond the short reach


def _pooled(noise: Array, is_live: Array, pooling: Pooling, margin: float) -> Array:
    """A few runs say little about one element, so each gets at least what its neighbours show.

    That is the least of the medians of its row, its column and the whole. Only elements that move
    or differ count. So large values, such as those of a mask, cover for no fault in small ones.
    """
    live, width = np.where(is_live, noise, 0), pooling.width
    least: Any = _median(live)
    if 1 < width < len(noise) and len(noise) % width == 0:
        rows = live.reshape(-1, width)
        lines = np.minimum(_typical_of_lines(rows, 0), _typical_of_lines(rows, 1))
        least = np.minimum(margin * lines, least).ravel()
    most = np.maximum(pooling.most, _SHORT_REACH * noise)
    most = np.where(noise > 0, np.minimum(most, pooling.reach * noise), most)
    pooled: Array = np.maximum(np.clip(least, noise, most), pooling.floor)
    return pooled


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


@dataclass(frozen=True)
class Blindness:
    """How much of a value within its budget has really been judged."""

    # Sums of squares over the judged elements: of the largest fault that would pass, and of them.
    hidden: float = 0
    size: float = 0
    blind: int = (
        0  # the elements that are over a step off, and whose budget could hide a gross fault
    )
    count: int = 0  # all elements but constant zeros

    def __add__(self, other: Blindness) -> Blindness:
        return Blindness(*map(sum, zip(astuple(self), astuple(other), strict=True)))


@dataclass(frozen=True)
class Usage:
    budgets: float  # above 1, the values differ
    at_least: float  # the same, were every element as noisy as the noisiest
    is_gross: bool  # many elements are over it several times
    blindness: Blindness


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
    limits: Array | None = None  # that no error may pass, whatever the noise is

    @property
    def of_a_number(self) -> float:
        limit = self.worst if self.moves is None else min(self.worst, _overall_limit(1))
        most = math.inf if self.limits is None else float(self.limits[0])
        return min(float(self.noise[0]) * limit, most)


class Budget:
    """`dtype` is the one that the value is judged in, unless `declared` is coarser.

    `tolerances` are the user's `rtol` and `atol`, below which the noise never lies. `unit` is the
    size of what it is computed from, beside which it may be zero but for rounding.
    """

    def __init__(
        self,
        python: Any,
        cpp: Any,
        dtype: torch.dtype,
        is_gradient: bool = False,
        declared: Precision | None = None,
        tolerances: tuple[float, float] | None = None,
        unit: float = 0,
    ) -> None:
        self._python, self._cpp, self.dtype = python, cpp, dtype
        self.precision, self._tolerances = coarser(dtype, declared), tolerances
        self._shape = python.shape if isinstance(python, Snapshot) else np.shape(python)
        self._is_gradient, self._unit = is_gradient, unit
        self._limit = _single_limit(max(1, math.prod(self._shape)), self.precision)
        self._is_in_torch = isinstance(python, Snapshot)  # so that the runs see all its arithmetic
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
        largest = torch.finfo(self.dtype).max
        parts = (part for side in (self._python, self._cpp) for part in _parts(side))
        return any((np.isfinite(part) & (abs(part) > largest / 2)).any() for part in parts)

    @np.errstate(all="ignore")
    def add_run(self, value: Any, gain: float = 1, is_in_torch: bool = True) -> None:
        """Takes the value of a run with random rounding, unless that run took another course."""
        python = self._python
        if not _have_one_form(python, value):
            return
        self.runs += 1
        self._is_in_torch &= is_in_torch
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
                is_flipped = distance > _FLIP * gain * np.maximum(far, _median(far))
                distance = np.where(is_flipped, distance, distance / gain)
            np.maximum(self._farthest[number], distance, out=self._farthest[number])

    def _before_pooling(self, number: int, ours: Array) -> tuple[Array, Pooling]:
        """The noise that each element of a part shows by itself, and how its neighbours count."""
        precision, info = self.precision, torch.finfo(self.dtype)
        # What is computed in float32 and returned in 16 bits may not move at all.
        is_steady = self.runs > 0 and precision.is_narrow
        is_seen = self.is_moved or is_steady or not self.is_final
        # Autograd adds up the uses of a 16-bit tensor in 16 bits, and a port may have more of them.
        is_summed = self._is_gradient and precision.is_narrow
        least = precision.least_seen if is_seen and not is_summed else precision.least_unseen
        if not self._is_in_torch:
            least = max(least, min(_PARTLY_SEEN * least, precision.least_unseen))
        share, sizes = least * precision.eps, np.nan_to_num(abs(ours), posinf=0)
        if precision.kind == "int8" and not precision.block:
            noise = np.full_like(sizes, share * sizes.max(initial=0))
        else:
            noise = share * sizes
        if self._tolerances:
            noise = np.maximum(noise, self._tolerances[1] + self._tolerances[0] * sizes)
        if self._farthest:
            # The farthest of so many normal draws lies about this many deviations out.
            deviations = 0.8 + 0.46 * math.log(self.runs)
            noise = np.maximum(noise, self._farthest[number] / deviations)
        # Of many values, some are tiny by chance. Without runs, only their neighbours show it.
        reach = (
            _REACH if is_seen and self._is_in_torch else max(_REACH, 100 * math.prod(self._shape))
        )
        # Elements that jump, as those on the border of a cell do, say nothing about the others.
        most = (_SHORT_REACH if precision.is_narrow else _REACH) * share * _median(sizes)
        width = self._shape[-1] if self._shape else 1
        return noise, Pooling(width, reach, info.tiny * info.eps, most)

    def _noise(self, number: int, ours: Array, differs: Array | bool) -> tuple[Array, Array]:
        """The noise of each element of a part, and which of them move or differ."""
        noise, pooling = self._before_pooling(number, ours)
        is_live = np.broadcast_to(differs, ours.shape)
        if self._farthest:
            is_live = is_live | (self._farthest[number] > 0)
        # A gradient is a sum that may cancel in whole rows, so its own size says less.
        if self._is_gradient:
            return _pooled(noise, noise > 0, pooling, _SHORT_REACH), is_live
        return _pooled(noise, is_live, pooling, _LINE_MARGIN), is_live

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

    def _blindness(self, ours: Array, theirs: Array, budget: Array) -> Blindness:
        """Takes one part, with a budget of zero where nothing moves or differs."""
        sizes = np.nan_to_num(abs(ours), posinf=0)
        squares = np.square(sizes, dtype=np.float64)
        # What is zero but for rounding has no size of its own.
        whole = max(math.sqrt(squares.mean()), self._unit)
        resolution = math.sqrt(min(self.precision.eps, 1e-2)) * whole
        # The median of normal values is two thirds of their deviation.
        scales = np.maximum(sizes, min(1.5 * _median(sizes), sizes.max()))
        is_nothing = (budget > WIDEST_BUDGET * scales) & (scales < resolution)
        scales[is_nothing], squares[is_nothing] = resolution, resolution**2
        is_wide = budget > WIDEST_BUDGET * scales
        is_judged = (budget > 0) & ~is_wide
        errors = errors_between(ours, theirs)
        if (is_lost := errors == np.inf).any() and not self.is_near_overflow:
            is_wide |= is_lost
        return Blindness(
            float(np.square(budget[is_judged], dtype=np.float64).sum()),
            float(squares[is_judged].sum()),
            int(np.count_nonzero(is_wide & (errors > self.precision.eps * scales))),
            int(np.count_nonzero((budget > 0) | (sizes > 0))),
        )

    @np.errstate(all="ignore")
    def usage(self) -> Usage:
        budgets = at_least = 0.0
        is_gross, blindness = False, Blindness()
        self._last = list(self._measured()) if math.prod(self._shape) <= _SAMPLED else []
        for ours, theirs, errors, noise in self._last or self._measured():
            # Constants and zeros would water the errors down.
            if count := int(np.count_nonzero(noise)):
                overall = _overall_limit(count)
                spread = math.sqrt(np.square(errors, dtype=np.float64).sum() / count)
                budgets = max(budgets, float(errors.max()) / self._limit, spread / overall)
                at_least = max(at_least, float((errors * noise).max() / noise.max()) / self._limit)
                far = np.count_nonzero(errors > _GROSS * overall)
                is_gross |= bool(far > max(_SHORTEST_LINE, count / 4))
                if budgets <= 1:
                    blindness += self._blindness(ours, theirs, overall * noise)
        return Usage(budgets, at_least, is_gross, blindness)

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
