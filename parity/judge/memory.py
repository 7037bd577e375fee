"""What a port does to memory: where it writes, and where its results lie."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from parity.core.model.mismatch import Mismatch
from parity.core.model.notes import Hint, Remark
from parity.core.model.observation import Observation, Place
from parity.core.values.snapshot import Snapshot
from parity.core.values.tensors import named_parts


def overruns(cpp: Observation) -> Iterator[Mismatch]:
    hints = (Hint.SANITIZE(),)
    for argument, before, after in cpp.overruns:
        if before:
            yield Mismatch("state", argument, Remark.WRITES_BEFORE(count=before), hints=hints)
        if after:
            yield Mismatch("state", argument, Remark.WRITES_PAST(count=after), hints=hints)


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


def _sharing(seen: Observation, number: int, labels: Sequence[str]) -> set[str]:
    """The arguments and the earlier results of the same call that a result shares memory with."""
    results, arguments, _ = seen.places
    place, paths = results[number], list(_paths(seen.raw_output))
    assert place
    shared = {
        f"`{n}`" for n, other in zip(labels, arguments, strict=False) if _overlap(place, other)
    }
    # Slices of one tensor may lie between each other, and share nothing.
    twins = (n for n, other in enumerate(results[:number]) if other and other[0] == place[0])
    return shared | {f"output{paths[n]}" for n in twins}


def _is_reused(seen: Observation, place: Place) -> bool:
    return any(_overlap(place, other) for other in seen.places[2])


@dataclass
class Places:
    """How the results of one call lie otherwise in C++ than in Python."""

    shared: list[Mismatch] = field(default_factory=list)  # a write to one tensor changes another
    reused: list[Mismatch] = field(default_factory=list)  # in the memory of the last call's result
    unusual: list[Mismatch] = field(default_factory=list)  # a layout that a caller may not expect
    harmless: list[Mismatch] = field(default_factory=list)


def compare_places(
    python: Observation, cpp: Observation, labels: Sequence[str], has_earlier: bool
) -> Places:
    found = Places()
    if cpp.spoils_gradient and not python.spoils_gradient:
        found.shared.append(Mismatch("input_grad", "backward", Remark.SPOILS_GRADIENT()))
    if not (python.places and cpp.places and len(python.places[0]) == len(cpp.places[0])):
        return found
    both = zip(_paths(python.raw_output), python.places[0], cpp.places[0], strict=True)
    for number, (where, ours, theirs) in enumerate(both):
        if not (ours and theirs and list(ours[2]) == list(theirs[2])):
            continue
        in_python, in_cpp = _sharing(python, number, labels), _sharing(cpp, number, labels)
        has_other_strides = _steps(ours) != _steps(theirs)
        if names := tuple(sorted(in_cpp - in_python)):
            # A view where Python makes a contiguous copy is a matter of layout.
            kind = found.unusual if has_other_strides else found.shared
            kind.append(Mismatch("output", where, Remark.SHARES_MEMORY(side="C++", names=names)))
        if names := tuple(sorted(in_python - in_cpp)):
            fact = Remark.SHARES_MEMORY(side="Python", names=names)
            found.harmless.append(Mismatch("output", where, fact))
        if has_earlier and not in_cpp and _is_reused(cpp, theirs) and not _is_reused(python, ours):
            found.reused.append(Mismatch("output", where, Remark.SHARES_WITH_EARLIER()))
        if has_other_strides:
            kind = found.harmless if _is_expected(theirs, cpp.places[1]) else found.unusual
            fact = Remark.OTHER_STRIDES(python=str(tuple(ours[3])), cpp=str(tuple(theirs[3])))
            kind.append(Mismatch("output", where, fact))
    return found
