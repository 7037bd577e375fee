"""Puts C++'s stores together into the tensors that they may stand for.

A loop makes a tensor in pieces: token by token, in tiles, or on several lines. Nothing here is sure
to be a tensor of Python's. It only becomes one when its values match.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np

from parity.core.values.snapshot import Array
from parity.ports.locate.stores import Place, Stores

_MOST_SIBLINGS = 48
_MOST_RUNNING = 1 << 14  # stores of a running sum, as in cpp/tracer/stores.cpp


def _share_a_tensor(stores: Stores, one: Place, other: Place) -> bool:
    """Whether they fill one buffer in turns, as branches, an unrolled loop or its tail do."""
    ours, theirs = stores.addresses[one.stores], stores.addresses[other.stores]
    if max(ours.min(), theirs.min()) > min(ours.max(), theirs.max()) + one.width:
        return False
    both = np.sort(np.concatenate([one.stores, other.stores]))
    takes_over = np.diff(stores.place_numbers[both]) != 0
    if (np.diff(stores.addresses[both])[takes_over] == one.width).any():
        return True
    are_neighbours = any(np.isin(ours + step, theirs).any() for step in (one.width, -one.width))
    return are_neighbours and not np.isin(ours, theirs).any()


def _teams(stores: Stores) -> Iterator[Array]:
    """Yields the stores of each place, and then those of the places that work together."""
    functions: dict[object, list[Place]] = defaultdict(list)
    for place in stores.places:
        yield place.stores
        if place.width:
            functions[place.width, place.stack[1:]].append(place)
    for siblings in functions.values():
        teams = {place: frozenset([place]) for place in siblings}
        for one, other in combinations(siblings[:_MOST_SIBLINGS], 2):
            if teams[one] != teams[other] and _share_a_tensor(stores, one, other):
                joined = teams[one] | teams[other]
                teams |= dict.fromkeys(joined, joined)
        for team in dict.fromkeys(teams.values()):
            if len(team) > 1:
                yield np.sort(np.concatenate([place.stores for place in team]))


def _in_memory_order(stores: Stores, own: Array) -> Array:
    """Sorts the stores by their addresses, anew each time that a buffer is used again."""
    addresses = stores.addresses[own]
    if len(np.unique(addresses)) == len(own):
        return own[addresses.argsort()]  # type: ignore[no-any-return]
    rounds, number, written = [], 0, set[int]()
    for address in addresses.tolist():
        if address in written:
            number, written = number + 1, set()
        written.add(address)
        rounds.append(number)
    return own[np.lexsort((addresses, rounds))]


@dataclass(frozen=True, eq=False)
class Series:
    """Stores in an order in which some tensors lie one after another, or row by row in turns."""

    stores: Stores
    indices: Array

    @cached_property
    def _jumps(self) -> Array:
        """For each store but the last, whether the next one lies elsewhere in memory."""
        steps = np.diff(self.stores.addresses[self.indices])
        kinds, counts = np.unique(steps, return_counts=True)
        return steps != kinds[counts.argmax()] if len(steps) else steps != 0  # type: ignore[no-any-return]

    @cached_property
    def _pauses(self) -> Array:
        return np.abs(np.diff(self.indices))

    def _breaks_every(self, length: int) -> bool:
        """Whether pieces of this length lie apart, in memory or in time."""
        if self._jumps[length - 1 :: length].all():
            return True
        between = self._pauses[length - 1 :: length]
        return length > 1 and bool(between.min() > self._pauses[: length - 1].max())

    def tensors(self, numel: int) -> Iterator[Array]:
        """Yields arrays of indices, each with the dimensions tensor, piece and element."""
        count, rest = divmod(len(self.indices), numel)
        if rest or not count:
            return
        yield self.indices.reshape(count, 1, numel)
        if count > 1:
            lengths = np.arange(1, numel // 2 + 1)
            for length in lengths[numel % lengths == 0][::-1].tolist():
                if self._breaks_every(length):
                    yield self.indices.reshape(-1, count, length).swapaxes(0, 1)

    def by_length(self) -> Sequence[Series]:
        """Splits it, if its pieces have several lengths, as they do in layers of several widths."""
        lengths = np.diff(np.flatnonzero(self._jumps), prepend=-1, append=len(self.indices) - 1)
        if len(kinds := np.unique(lengths)) == 1:
            return []
        of_each = np.repeat(lengths, lengths)
        return [Series(self.stores, self.indices[of_each == length]) for length in kinds[kinds > 1]]


def series_in(stores: Stores) -> Iterator[Series]:
    for team in _teams(stores):
        finals = team[~stores.is_partial[team]]
        orders = [finals]
        if not np.array_equal(in_memory := _in_memory_order(stores, finals), finals):
            orders.append(in_memory)
        if len(finals) < len(team) <= _MOST_RUNNING:  # Python may have each step of such a sum
            orders.append(team)
        for order in orders:
            yield (series := Series(stores, order))
            if order is not team or len(finals) == len(team):
                yield from series.by_length()
