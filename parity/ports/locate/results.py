"""Pairs the results of a call with the tape, whatever types they have in C++."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from parity.core.model.mismatch import Path
from parity.core.model.observation import Observation
from parity.core.values.snapshot import Snapshot
from parity.ports.locate.tape import Node

_FEWEST_IN_A_PART = 2
_MOST_FIELDS = 16  # numbers in a list, each of which may be a result of its own


@dataclass(frozen=True)
class Pair:
    """One result on both sides."""

    path: Path
    ours: Tensor
    theirs: Tensor | None  # if it has the same shape

    @cached_property
    def _sorted(self) -> tuple[Tensor, Tensor]:
        return self.ours.flatten().sort()

    def theirs_for(self, part: Tensor) -> Tensor | None:
        """What C++ has in the place of a tensor that the result holds, perhaps among others."""
        if self.theirs is None or not (self.ours.is_floating_point() and part.is_floating_point()):
            return None
        if has_contents(part, self.ours):
            return self.theirs.reshape(part.shape).to(part)
        if not _FEWEST_IN_A_PART <= part.numel() <= self.ours.numel():
            return None
        (values, order), ours = self._sorted, part.detach().cpu().contiguous().to(self.ours.dtype)
        places = torch.searchsorted(values, ours).clamp_max(len(values) - 1)
        if not torch.equal(values[places], ours):
            return None
        # It is not known which of the result's zeros are this part's.
        return self.theirs.flatten()[order[places]].to(part).where(part != 0, 0)

    def theirs_like(self, node: Node) -> Tensor | None:
        """C++'s result as the node would hold it. A list of numbers has lost shape and dtype."""
        if self.theirs is None or self.theirs.dtype != self.ours.dtype:
            return self.theirs
        return self.theirs.reshape(node.recorded.shape).to(node.recorded.dtype)


def _as_tensor(value: Any) -> Tensor | None:
    """A number, or lists of them as a `std::vector` gives, has the place of a tensor."""
    if isinstance(value, Snapshot):
        return value.tensor()
    first = value
    while isinstance(first, list) and first:
        first = first[0]
    try:
        return torch.tensor(value, dtype=torch.float64) if isinstance(first, int | float) else None
    except (TypeError, ValueError, OverflowError, RuntimeError):  # it is ragged, or mixed
        return None


def _pairs(path: Path, ours: Any, theirs: Any) -> Iterator[Pair]:
    if (tensor := _as_tensor(ours)) is not None:
        other = _as_tensor(theirs)
        fits = other is not None and other.shape == tensor.shape
        yield Pair(path, tensor, other if fits else None)
    if isinstance(ours, dict):
        for key, item in ours.items():
            other = theirs.get(key) if isinstance(theirs, dict) else None
            yield from _pairs((*path, key), item, other)
    elif isinstance(ours, list) and (tensor is None or tensor.numel() <= _MOST_FIELDS):
        fits = isinstance(theirs, list) and len(theirs) == len(ours)
        for key, item in enumerate(ours):
            yield from _pairs((*path, key), item, theirs[key] if fits else None)


def pairs_of(ours: Observation, theirs: Observation, is_normalized: bool) -> list[Pair]:
    outputs = (side.raw_output if is_normalized else side.output for side in (ours, theirs))
    return [
        *_pairs(("output",), *outputs),
        *_pairs(("arguments",), list(ours.arguments), list(theirs.arguments)),
        *_pairs(("written",), dict(ours.written), dict(theirs.written)),
    ]


def has_contents(tensor: Tensor, result: Tensor) -> bool:
    if tensor.numel() != result.numel() or tensor.is_complex() != result.is_complex():
        return False
    ours = tensor.detach().cpu().reshape(result.shape).to(result.dtype)
    is_exact = tensor.dtype == result.dtype or result.dtype == torch.float64
    return is_exact and bool(((ours == result) | (ours.isnan() & result.isnan())).all())


def nodes_of(pairs: Sequence[Pair], nodes: Sequence[Node]) -> Iterator[tuple[Node, Pair]]:
    """Finds the node of each result, which is the last one with its contents."""
    by_size, found = defaultdict(list), set()
    for each in reversed(nodes):
        by_size[each.recorded.numel()].append(each)
    for pair in pairs:
        if any(pair.path[:length] in found for length in range(len(pair.path))):
            continue
        alike = sorted(
            by_size[pair.ours.numel()], key=lambda n: n.recorded.shape != pair.ours.shape
        )
        if node := next((n for n in alike if has_contents(n.recorded, pair.ours)), None):
            found.add(pair.path)
            if node.operation:
                yield node, pair
