"""Gives each buffer that C++ may write to its role: an input, an output or scratch."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch

from parity.core.model.buffers import Parameter, Roles, Uses
from parity.core.model.mismatch import Path
from parity.core.model.notes import Aside, Hint, Note
from parity.core.model.observation import Observation
from parity.core.values.snapshot import Array, Snapshot
from parity.core.values.tensors import map_leaves
from parity.core.values.wire import Arguments

_NEAR = 1e-2  # as a share of a value. It only chooses among buffers and hints, and excuses nothing.
_Results = Mapping[Path, Any]  # by their paths in Python's output


def _as_snapshots(given: Any, like: Any) -> Any:
    if isinstance(given, torch.Tensor) and isinstance(like, Snapshot):
        return Snapshot.of(given, may_spool=True).placed_as(like)
    return map_leaves(given, lambda v: Snapshot.of(v) if torch.is_tensor(v) else v)


def _count(value: Any) -> int | None:
    """The number of elements of a value that a buffer could hold."""
    if isinstance(value, Snapshot):
        return math.prod(value.shape)
    if isinstance(value, list):
        return len(value) if all(isinstance(item, int | float) for item in value) else None
    return 1 if isinstance(value, int | float) else None


def _numbers(value: Any) -> Array:
    return np.ravel(value.elements() if isinstance(value, Snapshot) else value).astype(complex)


@np.errstate(all="ignore")
def _is_near(value: Any, *terms: Any) -> bool:
    """Whether the value is about the sum of the terms."""
    if _count(value) is None or any(_count(term) != _count(value) for term in terms):
        return False
    total = sum(map(_numbers, terms))
    return bool(np.linalg.norm(_numbers(value) - total) <= _NEAR * np.linalg.norm(total))


def _holds(buffer: Any, result: Any) -> bool:
    if isinstance(buffer, Snapshot) and _count(buffer) == _count(result):
        return np.array_equal(_numbers(buffer), _numbers(result), equal_nan=True)
    return bool(buffer == result)


@dataclass(frozen=True, eq=False)
class _Buffer:
    """An argument that C++ may write to, with its contents before and after the call."""

    position: int
    name: str
    path: Path  # in an observation
    given: Any
    python: Any
    cpp: Any
    uses: Uses

    @property
    def is_read(self) -> bool:
        return self.position not in self.uses.unread

    @cached_property
    def before(self) -> Any:
        return _as_snapshots(self.given, self.python)

    @cached_property
    def is_written_by_python(self) -> bool:
        return self.position in self.uses.written or self.python != self.before

    @cached_property
    def is_changed_by_cpp(self) -> bool:
        return bool(self.cpp != _as_snapshots(self.given, self.cpp))

    @property
    def holds_zeros(self) -> bool:
        given = self.given
        return torch.is_tensor(given) and given.is_floating_point() and not given.any()

    def fits(self, result: Any) -> bool:
        if not isinstance(self.cpp, Snapshot):
            kinds = dict, list, str, int | float
            return any(isinstance(self.cpp, kind) and isinstance(result, kind) for kind in kinds)
        has_dtype = not isinstance(result, Snapshot) or result.dtype == self.cpp.dtype
        return has_dtype and _count(result) == _count(self.cpp)

    def may_take(self, result: Any) -> bool:
        """What Python has written to has to hold that in C++ too."""
        return not self.is_written_by_python or _holds(self.python, result)


def _buffers(python: Observation, cpp: Observation, arguments: Arguments) -> Iterator[_Buffer]:
    step, found = arguments.step, set()
    for position in sorted(cpp.writable):
        given = step.cpp_values["arguments"][position]
        if position in python.written:
            path: Path = "written", position
        elif torch.is_tensor(given) and arguments.index(given) < len(python.arguments):
            path = "arguments", arguments.index(given)
        else:
            continue
        if path not in found:  # a tensor that is passed twice is one buffer
            found.add(path)
            name = step.cpp_names[position]
            yield _Buffer(position, name, path, given, python.at(path), cpp.at(path), python.uses)


def _results_in(output: Any, buffers: Sequence[_Buffer]) -> _Results:
    """A tuple, a list or a dict is several results, unless one buffer is to hold all of it."""
    if not isinstance(output, list | dict):
        return {(): output}
    items = output.items() if isinstance(output, dict) else enumerate(output)
    parts = {(key,): item for key, item in items if item is not None}
    if not 0 < len(parts) <= len(buffers):
        return {(): output}
    unread = [buffer for buffer in buffers if not buffer.is_read]
    fitting = [buffer for buffer in unread if any(map(buffer.fits, parts.values()))]
    is_whole = len(fitting) < len(parts) and any(
        buffer.fits(output) and (buffer.is_changed_by_cpp or not buffer.is_read)
        for buffer in buffers
    )
    return {(): output} if is_whole else parts


def _stand_in(result: Any, left: Sequence[_Buffer], is_probe: bool) -> _Buffer | None:
    """The buffer for a result that fits none of those which Python does not read."""
    inputs = [buffer for buffer in left if buffer.is_read and buffer.fits(result)]
    changed = [buffer for buffer in inputs if buffer.is_changed_by_cpp]
    if len(changed) > 1:
        changed.sort(key=lambda buffer: not _is_near(buffer.cpp, result))
    # An input may have held its result already, but so may that of a kernel which does nothing.
    # Ahead of a probe, the user's own call has ruled that out.
    idle = [buffer for buffer in inputs if is_probe and _holds(buffer.cpp, result)]
    # One of another size or dtype was meant for it, and the comparison will say so.
    misfits = [buffer for buffer in left if buffer.is_changed_by_cpp and not buffer.is_read]
    return next(iter([*changed, *idle, *misfits, *inputs]), None)


def _in_their_order(places: Mapping[Path, _Buffer], results: _Results) -> dict[Path, _Buffer]:
    """Results of one form take their buffers from left to right."""
    alike = defaultdict(list)
    for path, result in results.items():
        if path in places:
            alike[getattr(result, "dtype", type(result)), _count(result)].append(path)
    ordered: dict[Path, _Buffer] = {}
    for paths in alike.values():
        buffers = sorted((places[path] for path in paths), key=lambda buffer: buffer.position)
        ordered.update(zip(paths, buffers, strict=True))
    return ordered


def _places_of(
    results: _Results, buffers: Sequence[_Buffer], uses: Uses, is_probe: bool
) -> dict[Path, _Buffer]:
    filled = {buffer.position: buffer for buffer in buffers if buffer.is_written_by_python}
    own = {path: filled[n] for path, n in uses.returned.items() if n in filled and path in results}
    places: dict[Path, _Buffer] = {}

    def left_for(result: Any) -> list[_Buffer]:
        taken = {*own.values(), *places.values()}
        return [buffer for buffer in buffers if buffer not in taken and buffer.may_take(result)]

    others = {path: result for path, result in results.items() if path not in own}
    for path, result in others.items():
        unread = [buffer for buffer in left_for(result) if not buffer.is_read]
        fitting = [buffer for buffer in unread if buffer.fits(result)]
        # An empty vector is for C++ to resize.
        if found := fitting or [buffer for buffer in unread if _count(buffer.cpp) == 0]:
            places[path] = found[0]
    for path, result in others.items():
        if path not in places and (buffer := _stand_in(result, left_for(result), is_probe)):
            places[path] = buffer
    return own | _in_their_order(places, others)


def _hint(result: Any, place: _Buffer, others: Sequence[_Buffer]) -> Note | None:
    if place.is_read or _holds(place.cpp, result) or _is_near(place.cpp, result):
        return None
    if _is_near(place.cpp, place.before, result):
        return Hint.ADDS_TO_OUTPUT(name=place.name)
    for other in others:
        if other.is_changed_by_cpp and _is_near(other.cpp, result):
            return Hint.OTHER_BUFFER(name=place.name, other=other.name)
    return None if place.is_changed_by_cpp else Hint.UNTOUCHED_OUTPUT(name=place.name)


def _parameters(buffers: Sequence[_Buffer], arguments: Arguments) -> list[Parameter]:
    count = len(arguments.step.args)
    return [each.position if each.position < count else each.name for each in buffers]


def roles_in(python: Observation, cpp: Observation, arguments: Arguments) -> Roles:
    """Python's results go to buffers only if C++ returns nothing."""
    buffers, output = list(_buffers(python, cpp, arguments)), python.raw_output
    results = _results_in(output, buffers) if cpp.output is None and output is not None else {}
    places = _places_of(results, buffers, python.uses, bool(arguments.trial.probe))
    if len(places) < len(results):  # so the report shows that C++ returns nothing
        return Roles()
    others = [buffer for buffer in buffers if buffer not in places.values()]
    unread = [each for each in buffers if not each.is_read and isinstance(each.cpp, Snapshot)]
    outputs = [each for each in unread if each not in others or each.is_written_by_python]
    # An original that shows nothing at all has not said that any buffer is beside the point.
    has_effect = output is not None or any(buffer.is_written_by_python for buffer in buffers)
    scratch = [buffer for buffer in unread if buffer not in outputs and has_effect]
    compared_at = {buffer: ("output", *path) for path, buffer in places.items()}
    # Under poison, a sum looks like a buffer that was never written.
    explained = {} if arguments.trial.probe else places
    hints = {path: _hint(results[path], place, others) for path, place in explained.items()}
    updated = [each for each in buffers if each not in others or each.is_written_by_python]
    unchecked = tuple(f"`{buffer.name}`" for buffer in scratch if buffer.is_changed_by_cpp)
    return Roles(
        {("output", *path): places[path].path for path in results},
        [buffer.path for buffer in scratch],
        _parameters(outputs, arguments),
        {compared_at.get(buffer, buffer.path): buffer.name for buffer in outputs},
        {("output", *path): hint for path, hint in hints.items() if hint},
        (Aside.SCRATCH(names=unchecked),) if unchecked else (),
        _parameters([each for each in updated if each.is_read and each.holds_zeros], arguments),
    )
