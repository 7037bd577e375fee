"""What some calls have reached in a traced build. cpp/core/reach.h is the other end."""

from __future__ import annotations

import struct
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

POINT = struct.Struct("7q")
_BLOCK, _WITH_CONSTANT = 0, 2
_LIBRARIES_APART = 1 << 40


@dataclass(frozen=True)
class Followed:
    """The libraries of a traced port. An address tells one of them, and an offset in it."""

    libraries: Sequence[str]
    sources: Collection[Path] = ()  # of the user's, beside those that the suite lists

    @staticmethod
    def address_of(library: int, offset: int) -> int:
        return library * _LIBRARIES_APART + offset

    @staticmethod
    def place_of(address: int) -> tuple[int, int]:
        """The number of its library, and its offset."""
        return divmod(address, _LIBRARIES_APART)


@dataclass(frozen=True)
class Comparison:
    """Of two integers, the first and the last time that it ran. A constant is on the left."""

    address: int
    has_constant: bool
    operands: tuple[tuple[int, int], ...]


@dataclass(frozen=True)
class Reached:
    blocks: Sequence[int]  # in the order in which they first ran
    comparisons: Sequence[Comparison]
    work: int  # the number of blocks that have run, which is the same on any machine

    @classmethod
    def of(cls, work: int, points: bytes, library: int = 0) -> Reached:
        blocks, comparisons = [], []
        for offset, _variant, kind, *operands in POINT.iter_unpack(points):
            address = Followed.address_of(library, offset)
            if kind == _BLOCK:
                blocks.append(address)
            else:
                pairs = (operands[2], operands[3]), (operands[0], operands[1])
                comparisons.append(Comparison(address, kind == _WITH_CONSTANT, pairs))
        return cls(blocks, comparisons, work)
