"""Holds the numbers that C++ has stored or tapped in one step, each with its place and its time."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch

from parity.core.model.observation import STORE
from parity.core.values.snapshot import Array
from parity.ports.locate.stream import Seen, comparable


@dataclass(frozen=True, eq=False)
class Place:
    """An instruction that stores, or a call of `parity_tap`, under one chain of callers."""

    stack: Any
    width: int  # of its numbers in bytes, or 0 for a tap, which tells no addresses
    stores: Array  # their indices, in the order of time


def numbers_of(tensor: torch.Tensor) -> Array:
    return comparable(tensor).double().flatten().numpy()


def tolerances(numbers: Array, share: float) -> Array:
    """How far rounding may move each number of a tensor. A small one may be a difference."""
    return share * (np.abs(numbers) + np.sqrt(np.square(numbers).mean()))  # type: ignore[no-any-return]


def _table_of_taps(taps: Sequence[Seen]) -> Array:
    """Gives the taps of one place the columns of cpp/core/stores.h."""
    values = np.stack([numbers_of(tap.snapshot.tensor()) for tap in taps])
    within = np.arange(values.shape[1])
    times = np.array([tap.position for tap in taps])[:, None] + within * 2.0**-36
    columns = np.broadcast_arrays(values, within, times, 0)
    return np.stack([column.flatten() for column in columns], 1)


class Stores:
    """Each array has one item for each store, in the order of time."""

    def __init__(self, records: Sequence[Seen]) -> None:
        taps: dict[tuple[str, tuple[int, ...]], list[Seen]] = {}
        for record in records:
            if record.operator != STORE:
                taps.setdefault((repr(record.stack), record.snapshot.shape), []).append(record)
        stored = [record for record in records if record.operator == STORE]
        tables = [record.snapshot.elements().reshape(-1, 4) for record in stored]
        tables += map(_table_of_taps, taps.values())
        origins = [(record.stack, int(record.numbers[0])) for record in stored]
        origins += [(own[0].stack, 0) for own in taps.values()]

        table, counts = np.concatenate(tables), list(map(len, tables))
        order = table[:, 2].argsort(kind="stable")
        self.values = numbers_of(torch.from_numpy(table[order, 0]))
        self.addresses, self.times = table[order, 1].astype(np.int64), table[order, 2]
        self.is_partial = table[order, 3] != 0  # the same place has added to it since
        self.place_numbers = np.repeat(np.arange(len(tables)), counts)[order]
        of_each = np.split(self.place_numbers.argsort(kind="stable"), np.cumsum(counts)[:-1])
        self.places = [Place(*origin, own) for origin, own in zip(origins, of_each, strict=True)]

    def place_of(self, store: int) -> Place:
        return self.places[int(self.place_numbers[store])]

    @cached_property
    def _by_value(self) -> tuple[Array, Array]:
        order = self.values.argsort()
        return order, self.values[order]

    def near(self, numbers: Array, share: float) -> Array:
        """Returns the indices of the stores that have one of a tensor's numbers, to rounding."""
        order, values = self._by_value
        if not len(numbers):
            return order[:0]
        numbers = np.sort(numbers)
        within = tolerances(numbers, share)
        ends = np.maximum.accumulate(values.searchsorted(numbers + within, "right"))
        # Each range starts where the one before has ended, so that none comes twice.
        starts = np.maximum(values.searchsorted(numbers - within), np.append(0, ends[:-1]))
        counts = np.maximum(ends - starts, 0)
        offsets = np.repeat(starts - counts.cumsum() + counts, counts)
        return order[np.arange(counts.sum()) + offsets]  # type: ignore[no-any-return]
