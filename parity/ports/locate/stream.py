"""Looks for a Python tensor among all those that C++ computed in one step."""

from __future__ import annotations

import math
from bisect import bisect_right
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import permutations
from statistics import median
from typing import Any

import torch
from torch import Tensor

from parity.core.model.observation import STORE
from parity.core.values.snapshot import Array, Snapshot
from parity.core.values.tensors import is_float8

_SAMPLE, _CHECKED, _MOST_DIMENSIONS = 96, 3, 4
_REACH = 64  # tensors, in each direction
_MASKED = -1e4  # and below: each port has its own way to write minus infinity
_Order = tuple[int, ...]
Record = tuple[str, Snapshot, Sequence[float], Any]  # as in cpp/core/recording.h


def comparable(tensor: Tensor) -> Tensor:
    tensor = tensor.detach().cpu()
    if tensor.is_complex():
        tensor = tensor.real + 0.7 * tensor.imag
    wide = (
        tensor.float() if tensor.is_floating_point() and tensor.itemsize <= 4 else tensor.double()
    )
    least, most = map(float, wide.aminmax()) if wide.numel() else (0, 0)
    if least > _MASKED and most < math.inf:  # which is usual, and saves two copies
        return wide
    return torch.threshold(wide.nan_to_num(0.123, 0.456), _MASKED, 0)


def _norm(tensor: Tensor) -> float:
    """Sums in the tensor's own dtype, which is much faster, unless that leaves its range."""
    norm = float(torch.linalg.vector_norm(tensor))
    if 1e-12 < norm < 1e12 or not tensor.any():
        return norm
    return float(torch.linalg.vector_norm(tensor, dtype=torch.float64))


def distance(ours: Tensor, theirs: Tensor) -> float:
    """Returns the root mean square of the difference, as a share of that of `ours`."""
    ours, theirs = comparable(ours), comparable(theirs)
    apart, size = _norm(theirs - ours), _norm(ours)
    if not size:
        return math.inf if apart else 0
    return apart / size


def peak_of(tensor: Tensor) -> float:
    """Returns the largest size of an element, in units of their root mean square."""
    values = comparable(tensor)
    size = _norm(values) / math.sqrt(values.numel())
    return float(values.abs().max()) / size if size else 1


@cache
def sampled(numel: int) -> Tensor:
    """The flat places of the elements by which tensors of this size are first compared."""
    return torch.randint(numel, (_SAMPLE,), generator=torch.Generator().manual_seed(0))


@cache
def _orders(shape: tuple[int, ...]) -> tuple[list[_Order], Tensor]:
    """Lists each order of the dimensions, with the flat places of the sample in that order."""
    picked, dims = sampled(math.prod(shape)), range(len(shape))
    orders = list(permutations(dims)) if len(shape) <= _MOST_DIMENSIONS else [tuple(dims)]
    places = torch.zeros(len(orders), _SAMPLE, dtype=torch.int64)
    for row, order in zip(places, orders, strict=True):
        rest = picked
        for dim in reversed(order):
            row += rest % shape[dim] * math.prod(shape[dim + 1 :])
            rest = rest // shape[dim]
    return orders, places


def samples_of(tensor: Tensor) -> tuple[list[_Order], Tensor]:
    orders, places = _orders(tuple(tensor.squeeze().shape))
    taken = tensor.float() if is_float8(tensor.dtype) else tensor
    return orders, comparable(taken.take(places.to(tensor.device))).double()


@dataclass(frozen=True, eq=False)
class Seen:
    """A tensor in C++."""

    position: float  # in the step. That of a store lies between those of two operators.
    operator: str  # empty if it was first seen as an input
    snapshot: Snapshot
    numbers: Sequence[float]  # that the operator was given
    stack: Any
    stores: Array | None = None  # of its elements, if it was put together from such


@dataclass(frozen=True)
class Found:
    """A tensor of C++, in the shape, dtype and strides of Python's."""

    value: Tensor
    error: float
    seen: Seen | None = None
    is_permuted: bool = False


def found_as(ours: Tensor, theirs: Tensor, seen: Seen | None, is_permuted: bool = False) -> Found:
    theirs = theirs.reshape(ours.shape)
    if theirs.is_complex() != ours.is_complex():
        return Found(ours, math.inf, seen)
    return Found(torch.empty_like(ours).copy_(theirs), distance(ours, theirs), seen, is_permuted)


def _norms(tensor: Tensor) -> list[float]:
    values = comparable(tensor)
    return [float(torch.linalg.vector_norm(values, order, dtype=torch.float64)) for order in (1, 2)]


def _fingerprint(norms: Sequence[float]) -> str:
    """What a tensor shares with its views, copies and permutations, which are all one value.

    The Euclidean norm alone is the same for all that an RMS norm returns.
    """
    return " ".join(f"{norm:.11g}" for norm in norms)


def fingerprint_of(tensor: Tensor) -> str:
    return _fingerprint(_norms(tensor))


class _Pool:
    """Indexes C++'s tensors of one size.

    Among many, a search covers those around the last match, and those that have nearly the same
    norm. So it takes the same time in a model of any depth.
    """

    def __init__(self, members: Sequence[Seen]) -> None:
        self._members = members
        self._rows: list[tuple[Seen, _Order]] = []
        samples, sizes = [], []
        for seen in members:
            orders, own = samples_of(tensor := seen.snapshot.tensor())
            self._rows += [(seen, order) for order in orders]
            samples.append(own)
            sizes.append(_norms(tensor))
        numbers: dict[str, int] = {}
        values = [numbers.setdefault(_fingerprint(each), len(numbers)) for each in sizes]
        self._index_of = {seen: index for index, seen in enumerate(members)}
        self._values = torch.tensor(values)
        self._is_taken = torch.zeros(len(numbers), dtype=torch.bool)
        self._samples, self._counts = torch.cat(samples), torch.tensor(list(map(len, samples)))
        self._first_rows = self._counts.cumsum(0) - self._counts
        self._norms, self._by_norm = torch.tensor([s[0] for s in sizes], dtype=torch.float64).sort()

    def take(self, seen: Seen) -> None:
        if seen in self._index_of:  # or it is of a later step, which read a state
            self._is_taken[self._values[self._index_of[seen]]] = True

    def release(self) -> None:
        self._is_taken.fill_(False)

    def after(self, position: float) -> Iterator[Seen]:
        start = bisect_right(self._members, position, key=lambda seen: seen.position)
        return map(self._members.__getitem__, range(start, len(self._members)))

    def _searched(self, ours: Tensor, around: float) -> Tensor:
        """The indices of the members that `ours` is compared with."""
        count = len(self._members)
        if count <= 4 * _REACH:
            return torch.arange(count)
        here = bisect_right(self._members, around, key=lambda seen: seen.position)
        alike = int(torch.searchsorted(self._norms, _norms(ours)[0]))
        near = torch.arange(max(0, here - _REACH), min(count, here + _REACH))
        both: Tensor = torch.cat(
            [near, self._by_norm[max(0, alike - _REACH) : alike + _REACH]]
        ).unique()
        return both

    def nearest(self, ours: Tensor, around: float, is_new: bool) -> Found | None:
        (orders, samples), members = samples_of(ours), self._searched(ours, around)
        if is_new:
            members = members[~self._is_taken[self._values[members]]]
        firsts, counts = self._first_rows[members], self._counts[members]
        rows = torch.arange(int(counts.sum()))
        rows += (firsts - counts.cumsum(0) + counts).repeat_interleave(counts)
        # C++ may have split a dimension of Python's, or Python one of C++'s.
        permuted = (self._samples[rows] - samples[0]).square().sum(1)
        flat = torch.cdist(
            self._samples[firsts], samples[1:], compute_mode="donot_use_mm_for_euclid_dist"
        )
        ranked = torch.cat([permuted, flat.square().flatten()]).sort(stable=True)
        found: list[Found] = []
        for apart, row in zip(*(each[:_CHECKED].tolist() for each in ranked), strict=True):
            if apart == math.inf or (
                found and (not found[-1].error or apart > 4 * ranked.values[0])
            ):
                break
            if row < len(rows):
                seen, order = self._rows[int(rows[row])]
                theirs = seen.snapshot.tensor().squeeze().permute(order)
            else:
                member, place = divmod(row - len(rows), len(orders) - 1)
                seen, order = self._members[int(members[member])], orders[place + 1]
                theirs = seen.snapshot.tensor().reshape(ours.squeeze().permute(order).shape)
                theirs = theirs.permute([order.index(dim) for dim in range(len(order))])
            found.append(found_as(ours, theirs, seen, list(order) != sorted(order)))
        return min(found, key=lambda each: (each.error, each.is_permuted), default=None)

    def neighbours(self, ours: Tensor, around: float, within: float) -> Iterator[Seen]:
        sample, members = samples_of(ours)[1][0], self._searched(ours, around)
        apart = (self._samples[self._first_rows[members]] - sample).norm(dim=1)
        return map(self._members.__getitem__, members[apart < within * sample.norm()].tolist())


class Stream:
    def __init__(self, records: Iterable[Record]) -> None:
        self.values = [Seen(position, *record) for position, record in enumerate(records)]
        self._by_size: dict[int, list[Seen]] = defaultdict(list)
        self._pools: dict[int, _Pool] = {}
        # Of the last matches, some of which may be tables that C++ made long before.
        self._positions: deque[float] = deque([0], maxlen=5)
        for seen in self.values:
            if seen.operator != STORE:
                self._by_size[math.prod(seen.snapshot.shape)].append(seen)

    def after(self, position: float, numel: int) -> Iterator[Seen]:
        return pool.after(position) if (pool := self._pool(numel)) else iter(())

    def _pool(self, numel: int) -> _Pool | None:
        if numel not in self._pools and numel and self._by_size[numel]:
            self._pools[numel] = _Pool(self._by_size[numel])
        return self._pools.get(numel)

    def take(self, seen: Seen) -> None:
        """Marks it as the counterpart of one of Python's values, until `release`."""
        self._positions.append(seen.position)
        if pool := self._pool(math.prod(seen.snapshot.shape)):
            pool.take(seen)

    def release(self) -> None:
        self._positions = deque([0], self._positions.maxlen)
        for pool in self._pools.values():
            pool.release()

    def nearest(self, ours: Tensor, is_new: bool = False) -> Found | None:
        """Finds the nearest tensor, in any order of the dimensions.

        `is_new` leaves out those that are taken.
        """
        pool = self._pool(ours.numel())
        return pool.nearest(ours, median(self._positions), is_new) if pool else None

    def neighbours(self, ours: Tensor, within: float) -> Iterator[Seen]:
        pool = self._pool(ours.numel())
        return pool.neighbours(ours, median(self._positions), within) if pool else iter(())
