"""Lists how two observations differ. It forgives nothing but what the user's tolerances allow."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from parity.core.model.case import Checks
from parity.core.model.devices import mixes_devices
from parity.core.model.errors import SideName
from parity.core.model.mismatch import (
    Inexact,
    Mismatch,
    OneSided,
    Path,
    Raised,
    Unequal,
    Values,
)
from parity.core.model.notes import Hint, Note, Remark
from parity.core.model.observation import Observation
from parity.core.model.result import Aspect
from parity.core.values.crossing import Single, Struct
from parity.core.values.snapshot import Array, Snapshot

# The most that stands in for the one of `rtol` and `atol` that a user leaves out: assert_close's.
TOLERANCES = {
    torch.float16: (1e-3, 1e-5),
    torch.bfloat16: (1.6e-2, 1e-5),
    torch.float32: (1.3e-6, 1e-5),
    torch.float64: (1e-7, 1e-7),
    torch.complex32: (1e-3, 1e-5),
    torch.complex64: (1.3e-6, 1e-5),
    torch.complex128: (1e-7, 1e-7),
}
# A shorter list may be a tuple of unrelated numbers.
_SHORTEST_VECTOR = 8


def _side(is_python: object) -> SideName:
    return "Python" if is_python else "C++"


def _hints_on_integers(checks: Checks) -> tuple[Note, ...]:
    return (Hint.EXACT_INTEGERS(),) if checks.has_tolerances else ()


def is_vector(value: Any) -> bool:
    """A list of numbers that is judged as a whole, as a tensor is."""
    return (
        isinstance(value, list)
        and len(value) >= _SHORTEST_VECTOR
        and all(isinstance(item, int | float) for item in value)
    )


def widened(elements: Array) -> Array:
    return elements.astype(np.complex128 if elements.dtype.kind == "c" else np.float64)


def has_floats(value: Snapshot) -> bool:
    return value.dtype.to_real().is_floating_point


def is_float_vector(python: Any) -> bool:
    """Integers compare exactly, whichever type C++ returns them in."""
    return is_vector(python) and any(isinstance(item, float) for item in python)


def tolerances_of(python: Snapshot | float, cpp: Any, checks: Checks) -> tuple[float, float]:
    """Returns `rtol` and `atol`, with the most that could stand in for one that is left out."""
    if isinstance(python, Snapshot):
        dtype = python.dtype
    else:
        dtype = torch.float32 if isinstance(cpp, Single) else torch.float64
    rtol, atol = TOLERANCES.get(dtype, (0, 0))
    return (
        rtol if checks.rtol is None else checks.rtol,
        atol if checks.atol is None else checks.atol,
    )


def stated_tolerances(checks: Checks) -> tuple[float, float]:
    return checks.rtol or 0, checks.atol or 0


@np.errstate(all="ignore")
def errors_between(python: Array, cpp: Array) -> Array:
    """NaN equals NaN, and an infinity itself. Either is infinitely far from anything else."""
    errors: Array = abs(cpp - python)
    if not np.isfinite(errors).all():
        is_same = (cpp == python) | (np.isnan(cpp) & np.isnan(python))
        errors = np.where(is_same, 0, np.where(np.isfinite(errors), errors, np.inf))
    return errors


@np.errstate(all="ignore")
def _beyond(python: Array, cpp: Array, tolerances: tuple[float, float]) -> Array:
    errors = errors_between(widened(python), widened(cpp))
    beyond: Array = (errors > tolerances[1] + tolerances[0] * abs(widened(python))) | (
        errors == np.inf
    )
    return beyond


def values_in(parts: Iterable[tuple[Array, Array, Array]], shape: tuple[int, ...]) -> Values | None:
    """Each part is Python's elements, C++'s, and which of them are wrong."""
    count, start, largest, found = 0, 0, -1.0, None
    for python, cpp, is_wrong in parts:
        if len(places := np.flatnonzero(is_wrong)):
            count += len(places)
            errors = errors_between(widened(python[places]), widened(cpp[places]))
            if errors.max() > largest:
                largest, at = errors.max(), int(places[errors.argmax()])
                is_double = python.dtype in (np.float64, np.complex128)
                found = Values(0, shape, start + at, python[at].item(), cpp[at].item(), is_double)
        start += len(python)
    return found and replace(found, count=count)


def _exactly(python: Array, cpp: Array) -> tuple[Array, Array, Array]:
    """A bool that was never written holds neither 0 nor 1, though it would read as true."""
    if cpp.dtype == np.bool_ and cpp.view(np.uint8).max(initial=0) > 1:
        python, cpp = python.view(np.uint8), cpp.view(np.uint8)
    return python, cpp, python != cpp


def _compare_tensors(
    blank: Mismatch, python: Snapshot, cpp: Snapshot, checks: Checks
) -> Iterator[Mismatch]:
    def beyond(tolerances: tuple[float, float]) -> Values | None:
        pairs = zip(python.parts(), cpp.parts(), strict=True)
        return values_in(((*pair, _beyond(*pair, tolerances)) for pair in pairs), python.shape)

    pairs = zip(python.parts(), cpp.parts(), strict=True)
    if has_floats(python) and not checks.has_tolerances:
        yield blank
    elif has_floats(python):
        tolerances, stated = tolerances_of(python, cpp, checks), stated_tolerances(checks)
        if found := beyond(tolerances):
            yield replace(blank, fact=found, tolerances=tolerances)
        # A tolerance that the user has not stated forgives only what the budget does too.
        elif stated != tolerances and beyond(stated):
            yield replace(blank, tolerances=stated)
    elif found := values_in((_exactly(*pair) for pair in pairs), python.shape):
        yield replace(blank, fact=found, hints=_hints_on_integers(checks))


def _compare_numbers(blank: Mismatch, python: Any, cpp: Any, checks: Checks) -> Iterator[Mismatch]:
    if not (isinstance(python, float) and isinstance(cpp, float)):
        hints = _hints_on_integers(checks)
        yield replace(blank, fact=Unequal(python, cpp), hints=hints)
    elif python != python and cpp != cpp:
        return
    elif not checks.has_tolerances:
        yield blank
    else:
        (rtol, atol), stated = tolerances_of(python, cpp, checks), stated_tolerances(checks)
        if not abs(cpp - python) <= atol + rtol * abs(python) or abs(python) == np.inf:
            yield replace(blank, fact=Unequal(python, cpp))
        elif abs(cpp - python) > stated[1] + stated[0] * abs(python):
            yield replace(blank, tolerances=stated)


def compare_values(
    aspect: Aspect, where: str, path: Path, python: Any, cpp: Any, checks: Checks
) -> Iterator[Mismatch]:
    if python == cpp:
        return
    blank = Mismatch(aspect, where, Inexact(), path)
    are_tensors = isinstance(python, Snapshot) and isinstance(cpp, Snapshot)
    if are_tensors and python.header == cpp.header:
        yield from _compare_tensors(blank, python, cpp, checks)
    elif are_tensors and str(python) == str(cpp):
        if python.is_cpu or cpp.is_cpu:
            yield Mismatch(aspect, where, OneSided(_side(python.is_cpu), "cpu"))
        else:
            indices = Remark.OTHER_DEVICE(python=python.device_index, cpp=cpp.device_index)
            yield Mismatch(aspect, where, indices)
    elif isinstance(python, int | float) and isinstance(cpp, int | float):
        yield from _compare_numbers(blank, python, cpp, checks)
    elif isinstance(python, list) and isinstance(cpp, list) and len(python) == len(cpp):
        are_floats = is_float_vector(python) and all(isinstance(item, float) for item in cpp)
        if are_floats and not checks.has_tolerances:
            yield blank
            return
        for index, pair in enumerate(zip(python, cpp, strict=True)):
            yield from compare_values(aspect, f"{where}[{index}]", (*path, index), *pair, checks)
    elif isinstance(python, dict) and isinstance(cpp, dict):
        for key in python | cpp:
            inner = f"{where}[{key!r}]"
            if key in python and key in cpp:
                pair = python[key], cpp[key]
                yield from compare_values(aspect, inner, (*path, key), *pair, checks)
            # A struct that is passed in has the fields that Python's dict left out too.
            elif key in python or not (isinstance(cpp, Struct) and path[:1] == ("written",)):
                yield Mismatch(aspect, inner, OneSided(_side(key in python), "item"))
    else:
        yield Mismatch(aspect, where, Unequal(python, cpp))


def _compare_gradients(
    aspect: Aspect, where: str, key: Any, python: Any, cpp: Any, checks: Checks
) -> Iterator[Mismatch]:
    if (python is None) == (cpp is None):
        yield from compare_values(aspect, where, (aspect, key), python, cpp, checks)
    # No gradient and a gradient of zeros are the same derivative.
    elif any(part.any() for part in (python or cpp).parts()):
        yield Mismatch(aspect, where, OneSided(_side(python), "gradient"))


def _refusal(where: str, python: str | None, cpp: str | None) -> Iterator[Mismatch]:
    if (python is None) != (cpp is None):
        yield Mismatch("refusal", where, Raised(_side(cpp is None), python or cpp or ""))


def misplaced_tensors(python: Observation, cpp: Observation) -> Iterator[Mismatch]:
    for seen in (cpp, python):
        if seen.error and mixes_devices(seen.error):
            yield Mismatch("refusal", "", Raised(_side(seen is python), seen.error))


def _compare_state(
    python: Observation,
    cpp: Observation,
    labels: Sequence[str],
    names: Sequence[str],
    checks: Checks,
) -> Iterator[Mismatch]:
    for index, label in enumerate(labels):
        pair = python.arguments[index], cpp.arguments[index]
        yield from compare_values("state", label, ("arguments", index), *pair, checks)
    for position, value in python.written.items():
        path, other = ("written", position), cpp.written[position]
        for mismatch in compare_values("state", names[position], path, value, other, checks):
            # A tensor that is still in its place was compared above.
            if not (
                mismatch.where in labels and mismatch.path and _is_passed(python, cpp, mismatch)
            ):
                yield mismatch
    for group in ("parameters", "buffers"):
        ours, theirs = getattr(python, group), getattr(cpp, group)
        for name in ours | theirs:
            if name in ours and name in theirs:
                pair = ours[name], theirs[name]
                yield from compare_values("state", name, (group, name), *pair, checks)
            else:
                yield Mismatch("state", name, OneSided(_side(name in ours), "change"))


def _is_passed(python: Observation, cpp: Observation, mismatch: Mismatch) -> bool:
    pair = python.at(mismatch.path), cpp.at(mismatch.path)
    return pair in zip(python.arguments, cpp.arguments, strict=False)


def compare_step(
    python: Observation,
    cpp: Observation,
    labels: Sequence[str],
    checks: Checks,
    names: Sequence[str] = (),
) -> Iterator[Mismatch]:
    """`labels` names the tensors that Python was passed, and `names` C++'s arguments."""
    if python == cpp:
        return
    if python.error is not None or cpp.error is not None:
        yield from _refusal("", python.error, cpp.error)
        return
    outputs = list(compare_values("output", "", ("output",), python.output, cpp.output, checks))
    yield from outputs
    yield from _compare_state(python, cpp, labels, names, checks)
    if python.raised or cpp.raised:
        yield from _refusal("backward", python.backward_error, cpp.backward_error)
    # Outputs of other shapes get other cotangents, so their gradients would say nothing.
    elif all(mismatch.path for mismatch in outputs):
        for index, label in enumerate(labels):
            grads = python.input_grad[index], cpp.input_grad[index]
            yield from _compare_gradients("input_grad", label, index, *grads, checks)
        for name, grad in python.param_grad.items():
            grads = grad, cpp.param_grad.get(name)
            yield from _compare_gradients("param_grad", name, name, *grads, checks)


def _compare_names(
    kind: Any, python: Mapping[str, Snapshot], cpp: Mapping[str, Snapshot]
) -> Iterator[Mismatch]:
    for name in {**python, **cpp}:
        if name not in python or name not in cpp:
            yield Mismatch("names", name, OneSided(_side(name in python), kind))
        elif python[name].header != cpp[name].header:
            yield Mismatch("names", name, Unequal(python[name], cpp[name]))


def compare_construction(
    python: Observation, cpp: Observation, checks: Checks
) -> Iterator[Mismatch]:
    if python.error is not None or cpp.error is not None:
        yield from _refusal("constructor", python.error, cpp.error)
        return
    for group in ("parameters", "buffers"):
        ours, theirs = getattr(python, group), getattr(cpp, group)
        yield from _compare_names(group.removesuffix("s"), ours, theirs)
        shared = [name for name in ours if name in theirs]
        pairs = zip(shared, (name for name in theirs if name in ours), strict=True)
        if checks.initial_weights and (moved := [pair for pair in pairs if pair[0] != pair[1]]):
            yield Mismatch("names", group, Remark.OTHER_ORDER(python=moved[0][0], cpp=moved[0][1]))
        # A buffer may hold an option, such as a loss's weight, which copying would overwrite.
        if checks.initial_weights or (group == "buffers" and not cpp.drew):
            for name in shared:
                if ours[name].header == theirs[name].header:
                    pair = ours[name], theirs[name]
                    yield from compare_values("init", name, (group, name), *pair, checks)
