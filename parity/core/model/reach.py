"""What some calls have reached in a traced build. cpp/core/reach.h is the other end."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

_BLOCK, _WITH_CONSTANT = 0, 2


@dataclass(frozen=True)
class Comparison:
    """Of two integers, the first and the last time that it ran. A constant is on the left."""

    address: int
    has_constant: bool
    operands: tuple[tuple[int, int], ...]


@dataclass(frozen=True)
class Reached:
    """Each address is an offset in the extension."""

    blocks: Sequence[int]  # in the order in which they first ran
    comparisons: Sequence[Comparison]
    work: int  # the number of blocks that have run, which is the same on any machine

    @classmethod
    def of(cls, work: int, points: Sequence[Sequence[int]]) -> Reached:
        blocks, comparisons = [], []
        for address, kind, *operands in points:
            if kind == _BLOCK:
                blocks.append(address)
            else:
                pairs = (operands[2], operands[3]), (operands[0], operands[1])
                comparisons.append(Comparison(address, kind == _WITH_CONSTANT, pairs))
        return cls(blocks, comparisons, work)
