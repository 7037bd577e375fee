"""What a port that Python calls shows of its values, as cpp/core/recording.cpp has them."""

from __future__ import annotations

import ctypes
import math
from collections.abc import Collection, Sequence
from typing import Any

from parity.core.model.observation import TAP
from parity.core.values.snapshot import Snapshot
from parity.core.values.tensors import tensors_in
from parity.engine.sides.inside import Taps
from parity.judge.operators import Watcher, operator

# The operator, its tensor, its numbers, and the user's lines or the label of a tap.
Record = tuple[str, Snapshot, Sequence[float], tuple[str, ...]]


class Recorder(Watcher):
    """Sees what a function of an extension does with operators, but not inside an operator."""

    def __init__(self, sizes: Sequence[int]) -> None:
        super().__init__()
        self._sizes = set(sizes)
        self.records: dict[bytes, Record] = {}
        self.count = ctypes.c_size_t()  # by which the tracer tells the time of a store

    def _note(self, name: str, values: Any, numbers: Sequence[float]) -> None:
        for tensor in tensors_in(values):
            if tensor.numel() in self._sizes:
                snapshot = Snapshot.of(tensor)
                self.records.setdefault(snapshot.data, (name, snapshot, numbers, ()))
        self.count.value = len(self.records)

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self._note("", args, ())
        result = func(*args, **(kwargs or {}))
        self._note(operator(func).name, result, [n for n in args if type(n) in (int, float)])
        return result


def records_of_taps(taps: Taps, sizes: Collection[int]) -> list[Record]:
    """Those that have one of the sizes, or may be a piece of such a tensor."""
    counts = {math.prod(snapshot.shape) for _, snapshot in taps}
    wanted = {count for count in counts if count and any(size % count == 0 for size in sizes)}
    return [(TAP, each, (), (label,)) for label, each in taps if math.prod(each.shape) in wanted]
