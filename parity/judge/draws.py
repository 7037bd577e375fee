"""The excuse `random_draws`: each side made a value from other draws.

Only its distribution can then be compared, which distributions.py does.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import accumulate
from operator import mul
from typing import Any

import torch

from parity.core.model.mismatch import Mismatch, Unequal
from parity.core.model.observation import CONSTRUCTION, Observation
from parity.core.values.seeding import generator_states
from parity.core.values.snapshot import Snapshot
from parity.core.values.tensors import leaves_in, tensors_in
from parity.judge.doubt import Doubts, Replay
from parity.judge.operators import Watcher, operator

# The operator, shape and strides of each draw of a step. None if the generators ended elsewhere.
Layouts = Sequence[Any] | None

_OTHER_SEEDS = 32  # enough to change a value that depends on one rare event
# Operators that make the same numbers from the same bits.
_SAME_AS = {
    **dict.fromkeys(("rand", "rand_like"), "uniform"),
    **dict.fromkeys(("randn", "randn_like"), "normal"),
    **dict.fromkeys(("randint", "randint_like"), "random"),
    "native_dropout": "bernoulli",
}


class Draws(Watcher):
    """cpp/src/draws.cpp watches C++ in the same way."""

    def __init__(self, device: str) -> None:
        super().__init__()
        self._device = device
        self.layouts: list[Any] = []

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        before = generator_states(self._device) if operator(func).is_random else []
        result = func(*args, **(kwargs or {}))
        if before and not all(map(torch.equal, before, generator_states(self._device))):
            filled = next(tensors_in(result))
            self.layouts.append((operator(func).name, filled.shape, filled.stride()))
        return result


def _kind(name: str) -> str:
    plain = name.removeprefix("aten::").strip("_")
    return _SAME_AS.get(plain, plain)


def _fill_alike(python: Any, cpp: Any) -> bool:
    """Whether equal numbers land in equal places: in equal tensors, or in one and its view."""
    if _kind(python[0]) != _kind(cpp[0]):
        return False
    ours, theirs = (
        [(size, step) for size, step in zip(*layout[1:], strict=True) if size != 1]
        for layout in (python, cpp)
    )
    if ours == theirs:
        return True
    ends = []
    for dims in (ours, theirs):
        ends.append(list(accumulate((size for size, _ in reversed(dims)), mul, initial=1)))
        if [step for _, step in reversed(dims)] != ends[-1][:-1]:
            return False
    fewer, more = sorted(map(set, ends), key=len)
    return fewer <= more and max(fewer) == max(more)


def _drawn_otherwise(drawn: Mapping[int, Layouts], replay: Replay, device: str) -> set[int]:
    watchers: dict[int, Draws] = defaultdict(lambda: Draws(device))
    same = set()
    if alike := {index: layouts for index, layouts in drawn.items() if layouts is not None}:
        for index, _ in replay(alike.keys(), watchers.__getitem__):
            python, cpp = watchers[index].layouts, alike[index]
            if len(python) == len(cpp) and all(map(_fill_alike, python, cpp)):
                same.add(index)
    return drawn.keys() - same


def _is_of_length(mismatch: Mismatch) -> bool:
    """Whether the outputs differ only in how long they are."""
    fact = mismatch.fact
    if not (mismatch.aspect == "output" and isinstance(fact, Unequal)):
        return False
    python, cpp = fact.python, fact.cpp
    if isinstance(python, Snapshot) and isinstance(cpp, Snapshot):
        return (python.dtype, len(python.shape)) == (cpp.dtype, len(cpp.shape))
    return isinstance(python, list) and isinstance(cpp, list)


def _lengths(output: Any) -> list[object]:
    numbers = len(list(leaves_in(output, int | float)))  # type: ignore[arg-type]
    return [numbers, *(tensor.shape for tensor in leaves_in(output, Snapshot))]


def _has_moved(mismatch: Mismatch, python: Observation, reseeded: Observation) -> bool:
    if mismatch.path:
        return bool(reseeded.at(mismatch.path) != python.at(mismatch.path))
    return reseeded.error is None and _lengths(reseeded.output) != _lengths(python.output)


def excuse_draws(
    doubts: Doubts, replay: Replay, drawn: Mapping[int, Layouts], device: str, has_state: bool
) -> None:
    """`drawn` holds the steps in which both sides drew. An object keeps what it drew earlier."""
    suspects = {
        index: [m for m in outcome.mismatches if m.path or _is_of_length(m)]
        for index, outcome in doubts.items()
        if index != CONSTRUCTION
    }
    if not (drawn and any(suspects.values())):
        return
    other = _drawn_otherwise(drawn, replay, device)
    first = min(other, default=None) if has_state else None
    suspects = {
        index: own
        for index, own in suspects.items()
        if own and (index in other or (first is not None and first < index))
    }
    # What is the same under every seed owes nothing to the draws, and stays a difference.
    for reseed in range(1, _OTHER_SEEDS + 1):
        if not suspects:
            return
        for index, seen in replay(list(suspects), reseed=reseed):
            moved = [m for m in suspects[index] if _has_moved(m, doubts[index].python, seen)]
            doubts[index].findings.excuse("random_draws", moved)
            suspects[index] = [m for m in suspects[index] if m not in moved]
        suspects = {index: own for index, own in suspects.items() if own}
