"""Looks for a Python tensor among all those that C++ computed in one step."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import permutations
from typing import Any

import torch
from torch import Tensor

from parity.core.model.observation import STORE
from parity.core.values.snapshot import Array, Snapshot
from parity.core.values.tensors import is_float8

_SAMPLE, _CHECKED, _MOST_DIMENSIONS = 96, 3, 4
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


def _fingerprint(tensor: Tensor) -> str:
    """What a tensor shares with its views, copies and permutations, which are all one value.

    The Euclidean norm alone is the same for all that an RMS norm returns.
    """
    values = comparable(tensor)
    norms = (torch.linalg.vector_norm(values, order, dtype=torch.float64) for order in (1, 2))
    return " ".join(f"{norm:.11g}" for norm in norms)


class _Pool:
    """Indexes C++'s tensors of one size."""

    def __init__(self, members: Sequence[Seen]) -> None:
        self._rows: list[tuple[Seen, _Order]] = []
        samples, fingerprints = [], []
        for seen in members:
            orders, own = samples_of(tensor := seen.snapshot.tensor())
            self._rows += [(seen, order) for order in orders]
            samples.append(own)
            fingerprints.append(_fingerprint(tensor))
        numbers: dict[str, int] = {}
        self._value_of = {
            s: numbers.setdefault(n, len(numbers))
            for s, n in zip(members, fingerprints, strict=True)
        }
        self._values = torch.tensor([self._value_of[seen] for seen, _ in self._rows])
        self._stored_values = torch.tensor(list(self._value_of.values()))
        self._is_taken = torch.zeros(len(numbers), dtype=torch.bool)
        self._members, self._samples = members, torch.cat(samples)
        self._as_stored = torch.stack([own[0] for own in samples])

    def take(self, seen: Seen) -> None:
        if seen in self._value_of:  # or it is of a later step, which read a state
            self._is_taken[self._value_of[seen]] = True

    def release(self) -> None:
        self._is_taken.fill_(False)

    def nearest(self, ours: Tensor, is_new: bool) -> Found | None:
        orders, samples = samples_of(ours)
        # C++ may have split a dimension of Python's, or Python one of C++'s.
        permuted = (self._samples - samples[0]).square().sum(1)
        flat = torch.cdist(
            self._as_stored, samples[1:], compute_mode="donot_use_mm_for_euclid_dist"
        )
        if is_new:
            permuted[self._is_taken[self._values]] = math.inf
            flat[self._is_taken[self._stored_values]] = math.inf
        ranked = torch.cat([permuted, flat.square().flatten()]).sort(stable=True)
        found: list[Found] = []
        for apart, row in zip(ranked.values[:_CHECKED], ranked.indices.tolist(), strict=False):
            if apart == math.inf or (
                found and (not found[-1].error or apart > 4 * ranked.values[0])
            ):
                break
            if row < len(self._rows):
                seen, order = self._rows[row]
                theirs = seen.snapshot.tensor().squeeze().permute(order)
            else:
                member, place = divmod(row - len(self._rows), len(orders) - 1)
                seen, order = self._members[member], orders[place + 1]
                theirs = seen.snapshot.tensor().reshape(ours.squeeze().permute(order).shape)
                theirs = theirs.permute([order.index(dim) for dim in range(len(order))])
            found.append(found_as(ours, theirs, seen, list(order) != sorted(order)))
        return min(found, key=lambda each: (each.error, each.is_permuted), default=None)

    def neighbours(self, ours: Tensor, within: float) -> list[Seen]:
        sample = samples_of(ours)[1][0]
        is_near = (self._as_stored - sample).norm(dim=1) < within * sample.norm()
        return [seen for seen, near in zip(self._members, is_near.tolist(), strict=True) if near]


class Stream:
    def __init__(self, records: Iterable[Record]) -> None:
        self.values = [Seen(position, *record) for position, record in enumerate(records)]
        self._by_size: dict[int, list[Seen]] = defaultdict(list)
        self._pools: dict[int, _Pool] = {}
        for seen in self.values:
            if seen.operator != STORE:
                self._by_size[math.prod(seen.snapshot.shape)].append(seen)

    def after(self, position: float, numel: int) -> Iterator[Seen]:
        return (seen for seen in self._by_size[numel] if seen.position > position)

    def _pool(self, numel: int) -> _Pool | None:
        if numel not in self._pools and numel and self._by_size[numel]:
            self._pools[numel] = _Pool(self._by_size[numel])
        return self._pools.get(numel)

    def take(self, seen: Seen) -> None:
        """Marks it as the counterpart of one of Python's values, until `release`."""
        if pool := self._pool(math.prod(seen.snapshot.shape)):
            pool.take(seen)

    def release(self) -> None:
        for pool in self._pools.values():
            pool.release()

    def nearest(self, ours: Tensor, is_new: bool = False) -> Found | None:
        """Finds the nearest tensor, in any order of the dimensions.

        `is_new` leaves out those that are taken.
        """
        return pool.nearest(ours, is_new) if (pool := self._pool(ours.numel())) else None

    def neighbours(self, ours: Tensor, within: float) -> Iterator[Seen]:
        return iter(pool.neighbours(ours, within) if (pool := self._pool(ours.numel())) else [])
