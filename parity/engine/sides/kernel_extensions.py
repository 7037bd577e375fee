"""The Python extensions that were built for the stand-in, each with its emulator and tracer."""

from __future__ import annotations

import ctypes
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch

from parity.core.model.errors import CaseError, ParityError
from parity.core.model.mismatch import Hazard
from parity.core.model.observation import STORE
from parity.core.model.reach import POINT, Followed, Reached
from parity.core.system.source_lines import own_lines_of_each
from parity.core.values.snapshot import Snapshot
from parity.engine.sides.hazards import hazard_in

_MOST_STORES = 1 << 22  # as in cpp/core/recording.cpp


class _StoresOfPlace(ctypes.Structure):
    """As in cpp/core/stores.h."""

    _fields_ = (
        ("stores", ctypes.POINTER(ctypes.c_double)),
        ("count", ctypes.c_size_t),
        ("width", ctypes.c_size_t),
        ("stack", ctypes.POINTER(ctypes.c_size_t)),
        ("depth", ctypes.c_size_t),
    )


_STORE_SINK = ctypes.CFUNCTYPE(None, ctypes.POINTER(_StoresOfPlace))


class KernelExtension:
    def __init__(self, product: Path, sources: frozenset[Path]) -> None:
        # It stays open, so that its lines can be read after another run has evicted it.
        self.path = f"/proc/{os.getpid()}/fd/{os.open(product, os.O_RDONLY)}"
        self.sources = sources
        self._product = product
        self._library = library = ctypes.CDLL(str(product))
        library.parity_take_hazard.restype = ctypes.c_char_p
        library.parity_blocks_run.restype = ctypes.c_int64
        library.parity_take_points.restype = ctypes.c_void_p
        library.parity_stop_tracing.restype = ctypes.c_bool
        self.follow(False)
        # A link_map starts with the address at which the library lies.
        self._base = ctypes.c_size_t.from_address(library._handle).value

    def take_hazard(self) -> Hazard | None:
        report = self._library.parity_take_hazard().decode(errors="replace")
        return hazard_in(report, self.path, self._product) if report else None

    def follow(self, follows: bool) -> None:
        self._library.parity_follow(ctypes.c_bool(follows))

    def reached(self, number: int, takes_points: bool) -> Reached:
        work, count = self._library.parity_blocks_run(), ctypes.c_size_t()
        if not takes_points:
            return Reached.of(work, b"")
        points = self._library.parity_take_points(ctypes.byref(count))
        return Reached.of(work, ctypes.string_at(points, count.value * POINT.size), number)

    def start_tracing(self, records: ctypes.c_size_t) -> None:
        self._library.parity_start_tracing(ctypes.byref(records), ctypes.c_size_t(_MOST_STORES))

    def stop_tracing(self) -> list[tuple[str, Snapshot, list[float], tuple[str, ...]]] | None:
        """A record for each of the user's places that has stored numbers. None past the limit."""
        tables, stacks = [], []

        def add(pointer: Any) -> None:
            place = pointer.contents
            table = np.ctypeslib.as_array(place.stores, (place.count, 4)).copy()
            tables.append((table, [float(place.width)]))
            # A return address lies just past its call.
            offsets = (address - self._base - 1 for address in place.stack[: place.depth])
            stacks.append([(self.path, offset) for offset in offsets if offset > 0])

        if not self._library.parity_stop_tracing(_STORE_SINK(add)):
            return None
        return [
            (STORE, Snapshot.of(torch.from_numpy(table)), width, lines)
            for (table, width), lines in zip(tables, own_lines_of_each(stacks), strict=True)
            if lines
        ]


loaded: list[KernelExtension] = []
# Why an extension that has been called could not be built. The caller may have caught it.
unbuilt: list[ParityError] = []


def take_hazard() -> Hazard | None:
    """The first since the last time. Raises if a call needed what the stand-in cannot run."""
    errors, unbuilt[:] = unbuilt[:], []
    hazards = []
    for extension in loaded:
        try:
            hazards.append(extension.take_hazard())
        except ParityError as error:
            errors.append(error)
    if errors:
        raise errors[0]
    return next(filter(None, hazards), None)


def followed() -> Followed:
    return Followed([each.path for each in loaded], {f for each in loaded for f in each.sources})


def reached(takes_points: bool) -> Reached:
    parts = [each.reached(number, takes_points) for number, each in enumerate(loaded)]
    works = [part.work for part in parts]
    return Reached(
        [block for part in parts for block in part.blocks],
        [comparison for part in parts for comparison in part.comparisons],
        -1 if -1 in works else sum(works),
    )


@contextmanager
def following() -> Iterator[None]:
    """Keeps the blocks of code that run meanwhile."""
    for extension in loaded:
        extension.follow(True)
    try:
        yield
    finally:
        for extension in loaded:
            extension.follow(False)


@contextmanager
def tracing(records: ctypes.c_size_t, is_wanted: bool) -> Iterator[list[Any]]:
    """Fills the list with the stores that are made meanwhile. `records` counts the other ones."""
    traced, stores = list(loaded) if is_wanted else [], list[Any]()
    for extension in traced:
        extension.start_tracing(records)
    try:
        yield stores
    finally:
        of_each = [extension.stop_tracing() for extension in traced]
    for own in of_each:
        if own is None:
            raise CaseError(f"C++ stores over {_MOST_STORES} numbers in one call")
        stores += own
