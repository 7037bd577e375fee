"""Turns the integers that C++ has compared into sizes that would take its other branches."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from parity.core.model.reach import Comparison
from parity.ports.vary.search import Rank
from parity.ports.vary.sized import Sizes

_LARGEST, _SMALLEST_LIMIT = 1 << 20, 16


def _around(size: int) -> tuple[int, ...]:
    return size + 1, size, size - 1


def _for_one_size(
    size: int, limit: int, value: int, is_constant: bool
) -> Iterator[tuple[Rank, int]]:
    """`value` was compared with `limit` in a call that had this size."""
    if abs(value - size) <= 1:  # the size itself, or a counter that has run up to it
        if is_constant or limit > value + 1:
            yield from ((Rank.LIKELY, new) for new in _around(limit + size - value))
    elif is_constant and limit >= _SMALLEST_LIMIT and 0 < value < limit:
        # A product of sizes, or a quotient.
        is_factor = size > 1 and value % size == 0
        scaled = -(-size * limit // value)
        yield from ((Rank.LIKELY if is_factor else Rank.REMOTE, new) for new in _around(scaled))
        yield from ((Rank.REMOTE, new) for new in _around(limit))
    if is_constant and 0 <= limit < size and 0 <= value < size and value != limit:
        # A remainder. The modulus is not known, but it divides what is left.
        whole = size - value
        yield from ((Rank.POSSIBLE, new + limit) for new in (whole, 2 * whole))


def suggestions(sizes: Sizes, comparisons: Iterable[Comparison]) -> Iterator[tuple[Rank, Sizes]]:
    """For a call that has reached a new branch. Each keeps all its sizes but one."""
    for comparison in comparisons:
        pairs = dict.fromkeys(comparison.operands)
        if not comparison.has_constant:  # so either side may be a limit that was configured
            pairs |= dict.fromkeys((right, left) for left, right in comparison.operands)
        for limit, value in pairs:
            if not comparison.has_constant and limit in sizes.values():
                continue
            for name, size in sizes.items():
                for rank, new in _for_one_size(size, limit, value, comparison.has_constant):
                    if 0 < new <= _LARGEST:
                        yield rank, {**sizes, name: new}
    # The new branch may have a remainder of its own.
    for name, size in sizes.items():
        yield Rank.POSSIBLE, {**sizes, name: size + 1}
