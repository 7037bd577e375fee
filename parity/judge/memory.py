"""What a port does to memory: where it writes, and where its results lie."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any

from parity.core.model.mismatch import Mismatch, Remark
from parity.core.model.observation import Observation, Place
from parity.core.values.snapshot import Snapshot
from parity.core.values.tensors import named_parts


def overruns(cpp: Observation) -> Iterator[Mismatch]:
    for argument, before, after in cpp.overruns:
        sides = [(before, "before its start"), (after, "past its end")]
        reach = " and ".join(
            f"{count:,} byte{'s' * (count > 1)} {at}" for count, at in sides if count
        )
        hint = "--parity-sanitize names the line"
        yield Mismatch("state", argument, Remark(f"C++ writes up to {reach}"), hints=(hint,))


def _paths(value: Any, path: str = "") -> Iterator[str]:
    if isinstance(value, Snapshot):
        yield path
    for suffix, part in named_parts(value):
        yield from _paths(part, path + suffix)


def _steps(place: Place) -> list[int]:
    """The strides that matter."""
    return [step for size, step in zip(*place[2:], strict=True) if size != 1]


def _is_contiguous(place: Place) -> bool:
    sizes = [size for size in place[2] if size != 1]
    return _steps(place) == [math.prod(sizes[dim + 1 :]) for dim in range(len(sizes))]


def _order(place: Place | None) -> list[int]:
    """Its dimensions, from the one whose elements lie farthest apart."""
    dims = [dim for dim, size in enumerate(place[2]) if size != 1] if place else []
    return sorted(dims, key=lambda dim: -place[3][dim] if place else 0)


def _is_expected(result: Place, arguments: Sequence[Place | None]) -> bool:
    """Contiguous, or laid out as an input is, which is what torch's own operators give."""
    return _is_contiguous(result) or any(
        given and not _is_contiguous(given) and _order(given) == _order(result)
        for given in arguments
    )


def _overlap(first: Place, second: Place | None) -> bool:
    def end(place: Place) -> int:
        start, width, sizes, strides = place
        return start + width * (
            1 + sum((n - 1) * step for n, step in zip(sizes, strides, strict=True))
        )

    return bool(second and first[0] < end(second) and second[0] < end(first))


def _sharing(seen: Observation, number: int, labels: Sequence[str], has_earlier: bool) -> set[str]:
    results, arguments, earlier = seen.places
    place, paths = results[number], list(_paths(seen.raw_output))
    assert place
    shared = {
        f"`{n}`" for n, other in zip(labels, arguments, strict=False) if _overlap(place, other)
    }
    # Slices of one tensor may lie between each other, and share nothing.
    twins = (n for n, other in enumerate(results[:number]) if other and other[0] == place[0])
    shared |= {f"output{paths[n]}" for n in twins}
    if has_earlier and not shared and any(_overlap(place, other) for other in earlier):
        shared.add("the result of the call before")
    return shared


def compare_places(
    python: Observation, cpp: Observation, labels: Sequence[str], has_earlier: bool
) -> Iterator[tuple[Mismatch, bool]]:
    """Each with whether it can do harm. A usual layout in memory of its own cannot."""
    if cpp.spoils_gradient and not python.spoils_gradient:
        text = "C++ overwrites the gradient that it is given, which other nodes may still read"
        yield Mismatch("input_grad", "backward", Remark(text), is_of_place=True), True
    if not (python.places and cpp.places and len(python.places[0]) == len(cpp.places[0])):
        return
    both = zip(_paths(python.raw_output), python.places[0], cpp.places[0], strict=True)
    for number, (where, ours, theirs) in enumerate(both):
        if not (ours and theirs and list(ours[2]) == list(theirs[2])):
            continue
        own, other = (_sharing(side, number, labels, has_earlier) for side in (python, cpp))
        for side, names in (("C++", other - own), ("Python", own - other)):
            if names:
                text = (
                    f"only in {side}, the result shares memory with {' and '.join(sorted(names))}"
                )
                yield Mismatch("output", where, Remark(text), is_of_place=True), side == "C++"
        if _steps(ours) != _steps(theirs):
            text = f"its strides are {tuple(ours[3])} in Python, and {tuple(theirs[3])} in C++"
            yield (
                Mismatch("output", where, Remark(text), is_of_place=True),
                not _is_expected(theirs, cpp.places[1]),
            )
