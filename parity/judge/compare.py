"""Compares two observations. Every kind of case goes through here."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from parity.model.case import Checks
from parity.model.observation import Observation
from parity.model.result import Aspect
from parity.values.crossing import Single
from parity.values.snapshot import Array, Snapshot

# (rtol, atol), as documented for torch.testing.assert_close. Other dtypes compare exactly.
TOLERANCES = {
    torch.float16: (1e-3, 1e-5),
    torch.bfloat16: (1.6e-2, 1e-5),
    torch.float32: (1.3e-6, 1e-5),
    torch.float64: (1e-7, 1e-7),
    torch.complex32: (1e-3, 1e-5),
    torch.complex64: (1.3e-6, 1e-5),
    torch.complex128: (1e-7, 1e-7),
}
_SMALLEST_SCALE = 1e-5

Path = tuple[Any, ...]


@dataclass(frozen=True)
class Mismatch:
    aspect: Aspect
    where: str
    detail: str
    # Set when only the values differ: the field and keys that lead to them in an observation.
    path: Path | None = None


def _describe(value: Any) -> str:
    if isinstance(value, list | dict):
        return f"a {'sequence' if isinstance(value, list) else 'mapping'} of {len(value)}"
    text = str(value) if isinstance(value, Snapshot) else repr(value)
    return text if len(text) <= 200 else f"{text[:200]}..."


def _tolerances(dtype: torch.dtype, checks: Checks, scale: float = 1) -> tuple[float, float]:
    rtol, atol = TOLERANCES[dtype]
    return (
        rtol if checks.rtol is None else checks.rtol,
        atol * scale if checks.atol is None else checks.atol,
    )


def scale_of(largest: float) -> float:
    return min(1, max(10 * largest, _SMALLEST_SCALE))


def largest_in(snapshot: Snapshot) -> float:
    sizes = (abs(widened(part)) for part in snapshot.parts())
    return float(max(size.max(initial=0, where=np.isfinite(size)) for size in sizes))


def widened(elements: Array) -> Array:
    return elements.astype(np.complex128 if elements.dtype.kind == "c" else np.float64)


@np.errstate(all="ignore")
def are_close(actual: Array, expected: Array, rtol: float, atol: float) -> Array:
    """The rule of assert_close with equal_nan: an infinity is close only to itself."""
    error = abs(actual - expected)
    close: Array = (error <= atol + rtol * abs(expected)) & np.isfinite(error)
    return (
        close
        if close.all()
        else close | (actual == expected) | (np.isnan(actual) & np.isnan(expected))
    )


@np.errstate(all="ignore")
def _values_differ(python: Snapshot, cpp: Snapshot, checks: Checks, scales: bool) -> str | None:
    dtype, count, start, worst = python.dtype, 0, 0, []
    scale = scale_of(largest_in(python)) if scales else 1
    tolerances = _tolerances(dtype, checks, scale) if dtype in TOLERANCES else None
    for expected, actual in zip(python.parts(), cpp.parts(), strict=True):
        if tolerances:
            expected, actual = widened(expected), widened(actual)
        wrong = ~are_close(actual, expected, *tolerances) if tolerances else actual != expected
        if wrong.any():
            count += int(np.count_nonzero(wrong))
            errors = np.where(wrong, abs(widened(actual) - widened(expected)), -1)
            at = errors.argmax()  # which takes a NaN for the largest
            worst.append((errors[at], start + at, expected[at].item(), actual[at].item()))
        start += wrong.size
    if not count:
        return None
    _, flat_index, ours, theirs = worst[np.argmax([error for error, *_ in worst])]
    digits = ".12g" if dtype in (torch.float64, torch.complex128) else ".7g" if tolerances else ""
    values = f"Python {ours:{digits}}, C++ {theirs:{digits}}"
    values += " (atol {1:g}, rtol {0:g})".format(*tolerances) if tolerances else ""
    if not python.shape:
        return values
    index = [int(position) for position in np.unravel_index(flat_index, python.shape)]
    return f"{count} of {start} values differ; worst at {index}: {values}"


def _numbers_agree(python: Any, cpp: Any, checks: Checks) -> bool:
    if not (isinstance(python, int | float) and isinstance(cpp, int | float)):
        return False
    if isinstance(python, int) or isinstance(cpp, int) or not math.isfinite(python - cpp):
        return python == cpp or (python != python and cpp != cpp)
    scale = scale_of(abs(python)) if checks.scales_atol else 1
    rtol, atol = _tolerances(torch.float64, checks, scale)
    if isinstance(cpp, Single):  # whose rounding no float64 run of Python shows
        rtol, atol = _tolerances(torch.float32, checks, max(scale, 1e-2))
    return abs(cpp - python) <= atol + rtol * abs(python)


def compare_values(
    aspect: Aspect, where: str, path: Path, python: Any, cpp: Any, checks: Checks
) -> Iterator[Mismatch]:
    if python == cpp:
        return
    if isinstance(python, Snapshot) and isinstance(cpp, Snapshot) and python.header == cpp.header:
        if detail := _values_differ(python, cpp, checks, checks.scales_atol and aspect == "output"):
            yield Mismatch(aspect, where, detail, path)
    elif isinstance(python, Snapshot) and isinstance(cpp, Snapshot) and str(python) == str(cpp):
        yield Mismatch(
            aspect, where, f"only {'Python' if python.is_cpu else 'C++'} has it on the CPU"
        )
    elif isinstance(python, list) and isinstance(cpp, list) and len(python) == len(cpp):
        for index, pair in enumerate(zip(python, cpp, strict=True)):
            yield from compare_values(aspect, f"{where}[{index}]", (*path, index), *pair, checks)
    elif isinstance(python, dict) and isinstance(cpp, dict):
        for key in python | cpp:
            inner = f"{where}[{key!r}]"
            if key in python and key in cpp:
                yield from compare_values(
                    aspect, inner, (*path, key), python[key], cpp[key], checks
                )
            else:
                yield Mismatch(aspect, inner, f"only {'Python' if key in python else 'C++'} has it")
    elif not _numbers_agree(python, cpp, checks):
        are_floats = isinstance(python, float) and isinstance(cpp, float)
        detail = f"Python {_describe(python)}, C++ {_describe(cpp)}"
        yield Mismatch(aspect, where, detail, path if are_floats else None)


def _compare_gradients(
    aspect: Aspect, where: str, path: Path, python: Any, cpp: Any, checks: Checks
) -> Iterator[Mismatch]:
    if (python is None) == (cpp is None):
        yield from compare_values(aspect, where, path, python, cpp, checks)
    # No gradient and a gradient of zeros are the same derivative.
    elif any(part.any() for part in (python or cpp).parts()):
        yield Mismatch(aspect, where, f"no gradient reaches it in {'C++' if python else 'Python'}")


def _first_line(message: str) -> str:
    line = message.strip().partition("\n")[0]
    return line if len(line) <= 300 else f"{line[:300]}..."


def _refusal(where: str, python: str | None, cpp: str | None) -> Iterator[Mismatch]:
    if python is None and cpp is not None:
        yield Mismatch("refusal", where, f"C++ raises: {_first_line(cpp)}")
    elif python is not None and cpp is None:
        yield Mismatch("refusal", where, f"Python raises: {_first_line(python)}")


def compare_step(
    python: Observation, cpp: Observation, labels: Sequence[str], checks: Checks
) -> Iterator[Mismatch]:
    """`labels` names the tensors that Python was passed."""
    if python == cpp:
        return
    if python.error is not None or cpp.error is not None:
        yield from _refusal("", python.error, cpp.error)
        return
    outputs = list(compare_values("output", "", ("output",), python.output, cpp.output, checks))
    yield from outputs
    for index, label in enumerate(labels):
        pair = python.arguments[index], cpp.arguments[index]
        yield from compare_values("state", label, ("arguments", index), *pair, checks)
    for group in ("parameters", "buffers"):
        ours, theirs = getattr(python, group), getattr(cpp, group)
        for name in ours | theirs:
            if name in ours and name in theirs:
                pair = ours[name], theirs[name]
                yield from compare_values("state", name, (group, name), *pair, checks)
            else:
                side = "Python" if name in ours else "C++"
                remedy = "; `=` in C++ leaves the registered tensor behind, and copy_ does not"
                remedy *= name in ours
                yield Mismatch("state", name, f"only {side} sets it in this call{remedy}")

    if python.raised or cpp.raised:
        yield from _refusal("backward", python.backward_error, cpp.backward_error)
    # Outputs of other shapes get other cotangents, so their gradients would say nothing.
    elif all(mismatch.path for mismatch in outputs):
        for index, label in enumerate(labels):
            grads = python.input_grad[index], cpp.input_grad[index]
            yield from _compare_gradients(
                "input_grad", label, ("input_grad", index), *grads, checks
            )
        for name, grad in python.param_grad.items():
            grads = grad, cpp.param_grad.get(name)
            yield from _compare_gradients("param_grad", name, ("param_grad", name), *grads, checks)


def _compare_names(
    kind: str, python: Mapping[str, Snapshot], cpp: Mapping[str, Snapshot]
) -> Iterator[Mismatch]:
    for name in {**python, **cpp}:
        if name not in python or name not in cpp:
            side = "Python" if name in python else "C++"
            yield Mismatch("names", name, f"only {side} has this {kind}")
        elif python[name].header != cpp[name].header:
            yield Mismatch("names", name, f"Python {python[name]}, C++ {cpp[name]}")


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
            detail = "the order differs: Python has {} where C++ has {}".format(*moved[0])
            yield Mismatch("names", group, detail)
        # A buffer may hold an option, such as a loss's weight, which copying would overwrite.
        if checks.initial_weights or (group == "buffers" and not cpp.drew):
            for name in shared:
                if ours[name].header == theirs[name].header:
                    yield from compare_values(
                        "init", name, (group, name), ours[name], theirs[name], checks
                    )


def value_at(observation: Observation, path: Path) -> Any:
    value = getattr(observation, path[0])
    for key in path[1:]:
        value = value[key]
    return value


def proves_something(output: Any) -> bool:
    """An output that is empty or all NaN would agree with almost any implementation."""
    if isinstance(output, Snapshot):
        return not all(np.isnan(part).all() for part in output.parts())
    if isinstance(output, list | dict):
        return any(map(proves_something, output.values() if isinstance(output, dict) else output))
    return output is not None and output == output
