"""Recognises indices that differ only in which of several equal values they pick."""

from __future__ import annotations

from collections import defaultdict
from contextlib import suppress
from typing import Any

import torch

from parity.core.model.mismatch import Mismatch
from parity.core.model.notes import Hint
from parity.core.model.observation import Outcome
from parity.core.values.snapshot import Snapshot
from parity.core.values.tensors import tensors_in
from parity.judge.doubt import Doubts, Replay
from parity.judge.operators import Watcher, operator

_CHOOSING = {"argmax", "argmin", "max", "min", "topk", "sort", "kthvalue", "median", "mode"}


class _Choices(Watcher):
    def __init__(self) -> None:
        super().__init__()
        self.seen: list[tuple[str, torch.Tensor]] = []

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        name = operator(func).name
        if name in _CHOOSING and any(t.dtype == torch.int64 for t in tensors_in(result)):
            self.seen.append((name, args[0].detach().cpu().clone()))
        return result


def _indices(value: Any) -> torch.Tensor | None:
    if isinstance(value, Snapshot):
        return value.tensor().long() if value.dtype in (torch.int64, torch.int32) else None
    return torch.tensor(value) if type(value) is int and abs(value) < 1 << 62 else None


def _pick_alike(values: torch.Tensor, python: torch.Tensor, cpp: torch.Tensor) -> bool:
    for source, dim in [*((values, dim) for dim in range(values.dim())), (values.flatten(), 0)]:
        shape = [*source.shape[:dim], -1, *source.shape[dim + 1 :]]
        with suppress(RuntimeError, IndexError):  # the indices are not for this dimension
            if torch.equal(*(source.gather(dim, side.reshape(shape)) for side in (python, cpp))):
                return True
    return False


def _index_pair(outcome: Outcome, mismatch: Mismatch) -> list[torch.Tensor]:
    sides = (outcome.python, outcome.cpp) if mismatch.path and outcome.cpp else ()
    pair = [found for side in sides if (found := _indices(side.at(mismatch.path))) is not None]
    return pair if len(pair) == 2 else []


def hint_at_ties(doubts: Doubts, replay: Replay) -> None:
    watchers: dict[int, _Choices] = defaultdict(_Choices)
    indices = [n for n, o in doubts.items() if any(_index_pair(o, m) for m in o.mismatches)]
    if not indices:
        return
    for index, _ in replay(indices, watchers.__getitem__):
        outcome, choices = doubts[index], watchers.pop(index).seen
        for mismatch in outcome.mismatches:
            pair = _index_pair(outcome, mismatch)
            if tied := next((n for n, t in choices if pair and _pick_alike(t, *pair)), None):
                outcome.findings.describe(mismatch, Hint.TIE(operator=tied), is_tie=True)
