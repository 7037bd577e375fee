"""Brings C++'s result into the form of Python's, where the two languages spell it differently."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import torch

from parity.core.model.observation import Observation
from parity.core.values.crossing import Block, Single
from parity.core.values.snapshot import Snapshot
from parity.core.values.tensors import leaves_in, map_leaves
from parity.core.values.wire import Arguments

_MOST_OUTPUTS = 8  # a longer list is one result


def _shaped_as(cpp: Snapshot, python: Any) -> Any:
    """A buffer has no shape of its own, and a sequence no device."""
    count = math.prod(cpp.shape)
    if isinstance(python, int | float) and count == 1:
        number = cpp.tensor().item()
        return Single(number) if cpp.dtype == torch.float32 else number
    if isinstance(python, list):
        numbers = cpp.tensor().flatten().tolist()
        return list(map(Single, numbers)) if cpp.dtype == torch.float32 else numbers
    if not (isinstance(python, Snapshot) and math.prod(python.shape) == count):
        return Snapshot(cpp.data, cpp.file)
    tensor = cpp.tensor().view(python.shape)
    if isinstance(cpp, Block):
        floats = cpp.dtype.is_floating_point, python.dtype.is_floating_point
        converted = tensor.to(python.dtype)
        if all(floats) or torch.equal(converted.to(tensor.dtype), tensor):
            tensor = converted
    return Snapshot.of(tensor, may_spool=True).placed_as(python)


def _without_blocks(cpp: Any, python: Any) -> Any:
    if isinstance(cpp, Block):
        return (
            _shaped_as(cpp, python)
            if isinstance(python, Snapshot)
            else Snapshot(cpp.data, cpp.file)
        )
    if isinstance(cpp, dict) and isinstance(python, dict):
        return type(cpp)({key: _without_blocks(item, python.get(key)) for key, item in cpp.items()})
    if isinstance(cpp, list) and isinstance(python, list) and len(cpp) == len(python):
        return list(map(_without_blocks, cpp, python))
    return cpp


def _is_unchanged(given: Any, now: Any) -> bool:
    if isinstance(given, torch.Tensor) and isinstance(now, Snapshot):
        return Snapshot.of(given, may_spool=True).placed_as(now) == now
    return bool(map_leaves(given, lambda v: Snapshot.of(v) if torch.is_tensor(v) else v) == now)


def _slots(python: Observation, arguments: Arguments) -> Iterator[tuple[str, int, Any]]:
    """Each argument that a call may write to: its field in an observation, its key, its value."""
    values = arguments.step.cpp_values["arguments"]
    for position, value in enumerate(values):
        if position in python.written:
            yield "written", position, value
        elif (
            isinstance(value, torch.Tensor)
            and arguments.index(value) < len(python.arguments)
            and not any(value is earlier for earlier in values[:position])
        ):
            yield "arguments", arguments.index(value), value


def _holds(buffer: Any, result: Any) -> bool | None:
    """None if it could not."""
    if not (isinstance(buffer, Snapshot) and isinstance(result, Snapshot)):
        return bool(buffer == result) or None
    fits = (buffer.dtype, buffer.nbytes) == (result.dtype, result.nbytes)
    return _shaped_as(buffer, result) == result if fits else None


def _take_output_parameters(python: Observation, cpp: Observation, arguments: Arguments) -> None:
    """C++ returns nothing. Python returns what C++ writes to, or leaves that as it was."""
    result = python.raw_output
    results = result if isinstance(result, list) else [result]
    filled, idle = [], {}
    for group, key, given in _slots(python, arguments):
        ours, theirs = python.at((group, key)), cpp.at((group, key))
        holds = [_holds(ours, each) for each in (result, *results[:_MOST_OUTPUTS])]
        if not _is_unchanged(given, theirs):
            if any(holds) or _is_unchanged(given, ours):
                filled.append((group, key))
        elif any(each is not None for each in holds):
            idle[group, key] = any(holds)
    # An output may have held its result already, but so may the input of a kernel that does
    # nothing. Ahead of a probe, the user's own call has ruled that out.
    is_credible = arguments.trial.probe or all(idle.values())
    count = max(1, sum(isinstance(each, Snapshot) for each in results))
    ready = [slot for slot, holds in idle.items() if holds and is_credible][
        : max(0, count - len(filled))
    ]
    outputs = [slot[:2] for slot in _slots(python, arguments) if slot[:2] in filled + ready]
    wanted = [result] if len(outputs) == 1 else results
    if len(outputs) != len(wanted) or not outputs:
        return
    cpp.arguments, cpp.written, values = list(cpp.arguments), dict(cpp.written), []
    for (group, key), ours in zip(outputs, wanted, strict=True):
        theirs = cpp.at((group, key))
        values.append(_shaped_as(theirs, ours) if isinstance(theirs, Snapshot) else theirs)
        getattr(cpp, group)[key] = python.at((group, key))
    cpp.adapt(values[0] if len(outputs) == 1 else values)
    cpp.output_parameters = outputs


def match_forms(python: Observation, cpp: Observation, arguments: Arguments) -> None:
    """Of a port. It changes `cpp`."""
    if python.error is not None or cpp.error is not None or cpp.absent is not None:
        return
    if any(leaves_in(cpp.written, Block)):
        cpp.written = _without_blocks(dict(cpp.written), dict(python.written))
    if any(leaves_in(cpp.output, Block)):
        cpp.adapt(_without_blocks(cpp.output, python.raw_output))
    elif cpp.output is None and python.raw_output is not None:
        _take_output_parameters(python, cpp, arguments)
