"""Brings C++'s result into the form of Python's, where the two languages spell it differently."""

from __future__ import annotations

import math
from typing import Any

import torch

from parity.core.model.observation import Observation
from parity.core.values.crossing import Block, Single
from parity.core.values.snapshot import Snapshot
from parity.core.values.tensors import leaves_in
from parity.core.values.wire import Arguments
from parity.judge.buffers import roles_in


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


def _take_results(python: Observation, cpp: Observation) -> None:
    """Makes C++'s output of the buffers that hold its results."""
    values = {}
    for path, buffer in cpp.roles.results.items():
        ours, theirs = python.raw_output[path[1]] if path[1:] else python.raw_output, cpp.at(buffer)
        values[path[1:]] = _shaped_as(theirs, ours) if isinstance(theirs, Snapshot) else theirs
    if () in values:
        cpp.adapt(values[()])
    elif values and isinstance(python.raw_output, dict):
        cpp.adapt({key: values.get((key,)) for key in python.raw_output})
    elif values:
        cpp.adapt([values.get((number,)) for number in range(len(python.raw_output))])


def _apply_roles(python: Observation, cpp: Observation) -> None:
    _take_results(python, cpp)
    cpp.arguments, cpp.written = list(cpp.arguments), dict(cpp.written)
    for group, key in (*cpp.roles.results.values(), *cpp.roles.scratch):
        getattr(cpp, group)[key] = python.at((group, key))


def match_forms(python: Observation, cpp: Observation, arguments: Arguments) -> None:
    """Of a port. It changes `cpp`."""
    if python.error is not None or cpp.error is not None or cpp.absent is not None:
        return
    if any(leaves_in(cpp.written, Block)):
        cpp.written = _without_blocks(dict(cpp.written), dict(python.written))
    if any(leaves_in(cpp.output, Block)):
        cpp.adapt(_without_blocks(cpp.output, python.raw_output))
    if cpp.writable:
        cpp.roles = roles_in(python, cpp, arguments)
        _apply_roles(python, cpp)
