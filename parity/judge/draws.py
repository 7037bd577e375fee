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

from parity.core.model.observation import CONSTRUCTION
from parity.core.values.seeding import generator_states
from parity.core.values.tensors import tensors_in
from parity.judge.doubt import Doubts, Replay
from parity.judge.operators import Watcher, operator

# The shape and strides of each tensor that a step filled. None if the generators ended elsewhere.
Layouts = Sequence[Any] | None

_OTHER_SEEDS = 32  # enough to change a value that depends on one rare event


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
            self.layouts.append((filled.shape, filled.stride()))
        return result


def _fill_alike(python: Any, cpp: Any) -> bool:
    """Whether each number lands in the same place: in equal tensors, or in one and its view."""
    ours, theirs = (
        [(size, step) for size, step in zip(*layout, strict=True) if size != 1]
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


def excuse_draws(
    doubts: Doubts, replay: Replay, drawn: Mapping[int, Layouts], device: str, has_state: bool
) -> None:
    """`drawn` holds the steps in which both sides drew. An object keeps what it drew earlier."""
    suspects = {
        index: [m for m in outcome.mismatches if m.path and not (m.blame and m.blame.is_certain)]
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
            python = doubts[index].python
            moved = [m for m in suspects[index] if seen.at(m.path) != python.at(m.path)]
            doubts[index].findings.excuse("random_draws", moved)
            suspects[index] = [m for m in suspects[index] if m not in moved]
        suspects = {index: own for index, own in suspects.items() if own}
