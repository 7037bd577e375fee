"""Looks for a Python tensor among C++'s stores too, in whatever pieces they came."""

from __future__ import annotations

import math
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import accumulate, chain

import numpy as np
import torch
from torch import Tensor

from parity.core.model.observation import STORE, TAP
from parity.core.values.snapshot import Array, Snapshot
from parity.ports.locate.assembly import Series, series_in
from parity.ports.locate.stores import Stores, numbers_of, tolerances
from parity.ports.locate.stream import Found, Record, Seen, Stream, found_as, sampled, samples_of

_CHECKED, _PROBES = 3, 12  # tensors that are compared in whole; numbers that are looked up first
_SAMPLE = 48  # elements, by which tensors are first compared
_RANKED = 64  # tensors, of which some may be taken
_MOST_TAPPED = 1 << 22
_MOST_FOR_ONE_NUMBER = 256  # stores of a place, among which a single number is no chance match
ROUNDING = 64  # times a dtype's eps, by which a long sum may differ in another order
DECOY = 1.003  # moves numbers so far that they match only by chance
_BY_CHANCE = 1e-6


class _Assembled:
    """Indexes the tensors of one size that the stores may make up."""

    def __init__(self, stores: Stores, series: Sequence[Series], numel: int) -> None:
        usable = (s for s in series if numel > 1 or len(s.indices) <= _MOST_FOR_ONE_NUMBER)
        self._blocks = [block for each in usable for block in each.tensors(numel)]
        self._starts = [0, *accumulate(map(len, self._blocks))]
        picked = sampled(numel).numpy()[: min(4 * numel, _SAMPLE)]
        parts = [block[(slice(None), *divmod(picked, block.shape[2]))] for block in self._blocks]
        self.sampled = np.concatenate(parts or [np.zeros((0, len(picked)), int)])
        self.samples = torch.from_numpy(stores.values[self.sampled])
        self._squares = self.samples.square().sum(1, keepdim=True)
        self.firsts = np.array([n for block in self._blocks for n in block.min((1, 2))], int)

    def indices(self, row: int) -> Array:
        block = bisect_right(self._starts, row) - 1
        return self._blocks[block][row - self._starts[block]].flatten()  # type: ignore[no-any-return]

    def distances(self, samples: Tensor) -> Array:
        own = samples[:, : self.samples.shape[1]]
        squares = torch.addmm(self._squares + own.square().sum(1), self.samples, own.T, alpha=-2)
        return squares.clamp_min(0).sqrt().numpy()


class StoredStream(Stream):
    def __init__(self, records: Iterable[Record]) -> None:
        super().__init__(records)
        self.stores = Stores([seen for seen in self.values if seen.operator in (STORE, TAP)])
        self.values = [seen for seen in self.values if seen.operator != STORE]
        self._series = list(series_in(self.stores))
        self._assembled: dict[int, _Assembled] = {}
        # A copy is the same value, so what is taken is known by its numbers.
        numbers, self._number_of = np.unique(self.stores.values, return_inverse=True)
        self._is_taken_number = np.zeros(len(numbers), bool)

    def _of(self, numel: int) -> _Assembled:
        if numel not in self._assembled:
            self._assembled[numel] = _Assembled(self.stores, self._series, numel)
        return self._assembled[numel]

    def _seen(self, indices: Array) -> Seen:
        values = self.stores.values[indices]
        # A zero may have been found anywhere.
        first = int(indices[values != 0].min() if values.any() else indices.min())
        snapshot, stack = Snapshot.of(torch.from_numpy(values)), self.stores.place_of(first).stack
        return Seen(float(self.stores.times[first]), STORE, snapshot, (), stack, indices)

    def _found(self, ours: Tensor, indices: Array, is_permuted: bool = False) -> Found:
        theirs = torch.from_numpy(self.stores.values[indices])
        return found_as(ours, theirs.to(ours), self._seen(indices), is_permuted)

    def _are_taken(self, indices: Array) -> Array:
        return np.asarray(self._is_taken_number[self._number_of[indices]].all(-1))

    def take(self, seen: Seen) -> None:
        if seen.stores is not None:
            self._is_taken_number[self._number_of[seen.stores]] = True
            return
        super().take(seen)
        if seen.operator == TAP:
            own = self.stores.near(numbers_of(seen.snapshot.tensor()), 0)
            self._is_taken_number[self._number_of[own]] = True

    def release(self) -> None:
        super().release()
        self._is_taken_number[:] = False

    def _in_order(self, ours: Tensor, is_new: bool) -> Iterator[Found]:
        """Yields the nearest tensors that the stores make up. A wrong one is found only so."""
        assembled, (orders, samples) = self._of(ours.numel()), samples_of(ours)
        apart = assembled.distances(samples)
        best, shape = apart.min(1), ours.squeeze().shape
        rows = np.arange(len(best))
        if len(rows) > _RANKED:
            rows = best.argpartition(_RANKED)[:_RANKED]
        if is_new:
            rows = rows[~self._are_taken(assembled.sampled[rows])]
        rows = rows[best[rows] <= 2 * best[rows].min(initial=math.inf)]
        # Of two copies, the earlier one was computed.
        for row in rows[np.lexsort((assembled.firsts[rows], best[rows]))][:_CHECKED].tolist():
            order = orders[int(apart[row].argmin())]
            indices = assembled.indices(row).reshape([shape[dim] for dim in order])
            restored = indices.transpose([order.index(dim) for dim in range(len(order))])
            yield (found := self._found(ours, restored.flatten(), list(order) != sorted(order)))
            if found.error < 4 * torch.finfo(ours.dtype).eps:
                return

    @cached_property
    def _sorted(self) -> list[tuple[set[int], Array, Array]]:
        """For each series: its places, its stores in the order of their values, and those."""
        stores = self.stores
        distinct = {(s.indices.min(), len(s.indices)): s.indices for s in self._series}
        orders = (own[stores.values[own].argsort(kind="stable")] for own in distinct.values())
        return [
            (set(np.unique(stores.place_numbers[order]).tolist()), order, stores.values[order])
            for order in orders
        ]

    def _in_any_order(self, ours: Tensor, is_new: bool) -> Iterator[Found]:
        """Yields the tensor itself, from each place that has stored all of its numbers."""
        numbers = numbers_of(ours)
        share = ROUNDING * torch.finfo(ours.dtype).eps
        within, largest = tolerances(numbers, share), numbers[[np.abs(numbers).argmax()]]
        likely = set(self.stores.place_numbers[self.stores.near(largest, share)].tolist())
        probes = sampled(len(numbers)).numpy()[:_PROBES]
        for places, order, values in self._sorted:
            if len(values) < len(numbers) or likely.isdisjoint(places):
                continue
            if not _counts(values, numbers, within, probes).all():
                continue
            distinct, first, repeats = np.unique(numbers, return_index=True, return_counts=True)
            chance = (_counts(values, numbers * DECOY, within, first) > 0).mean()
            chance = max(chance, 1 / (len(distinct) + 1))
            is_there = (_counts(values, numbers, within, first) >= repeats).all()
            if is_there and chance < 0.5 and chance ** len(distinct) < _BY_CHANCE:
                above = values.searchsorted(numbers).clip(1, len(values) - 1)
                indices = order[above - (numbers - values[above - 1] < values[above] - numbers)]
                if not (is_new and self._are_taken(indices)):
                    yield self._found(ours, indices)

    def nearest(self, ours: Tensor, is_new: bool = False) -> Found | None:
        whole = super().nearest(ours, is_new)
        if not (ours.is_floating_point() and ours.numel()):
            return whole
        found = [*filter(None, [whole]), *self._in_order(ours, is_new)]
        eps = torch.finfo(ours.dtype).eps
        if eps < 1e-4 and all(each.error > 4 * ROUNDING * eps for each in found):
            found += self._in_any_order(ours, is_new)
        return min(found, key=lambda each: each.error, default=None)

    def _new_ones(self, assembled: _Assembled, rows: Array) -> Iterator[Seen]:
        """Yields the finished tensors that are not taken, by their time, and each value once."""
        given, rows = set(), rows[~self.stores.is_partial[assembled.sampled[rows]].any(1)]
        for row in rows[assembled.firsts[rows].argsort(kind="stable")].tolist():
            sample = self._number_of[assembled.sampled[row]].tobytes()
            if sample not in given and not self._are_taken(assembled.sampled[row]):
                given.add(sample)
                yield self._seen(assembled.indices(row))

    def after(self, position: float, numel: int) -> Iterator[Seen]:
        assembled = self._of(numel)
        later = np.flatnonzero(self.stores.times[assembled.firsts] > position)
        return chain(super().after(position, numel), self._new_ones(assembled, later))

    def neighbours(self, ours: Tensor, within: float) -> Iterator[Seen]:
        assembled, sample = self._of(ours.numel()), samples_of(ours)[1][:1]
        size = float(sample[:, : assembled.samples.shape[1]].norm())
        rows = np.flatnonzero(assembled.distances(sample)[:, 0] < within * size)
        return chain(super().neighbours(ours, within), self._new_ones(assembled, rows))


def _counts(values: Array, numbers: Array, within: Array, chosen: Array) -> Array:
    """How many of the sorted `values` lie near each of the chosen numbers."""
    low, high = numbers[chosen] - within[chosen], numbers[chosen] + within[chosen]
    return values.searchsorted(high, "right") - values.searchsorted(low)


def stream_of(records: Sequence[Record]) -> Stream:
    """Taps are put together only if one place has several, and they are few enough."""
    taps = [(repr(stack), snapshot) for name, snapshot, _, stack in records if name == TAP]
    are_pieces = len({place for place, _ in taps}) < len(taps)
    are_few = sum(math.prod(snapshot.shape) for _, snapshot in taps) <= _MOST_TAPPED
    has_stores = any(record[0] == STORE for record in records)
    return StoredStream(records) if has_stores or (are_pieces and are_few) else Stream(records)
