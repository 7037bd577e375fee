"""Measures ahead of time how far each value may lie from Python's, for a replay without Python."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from parity.core.model.case import Checks
from parity.core.model.mismatch import Path
from parity.core.model.observation import Outcome
from parity.core.model.precision import Precision
from parity.core.values.snapshot import Snapshot
from parity.judge.budget import Allowance, Budget
from parity.judge.compare import (
    has_floats,
    is_float_vector,
    is_vector,
    stated_tolerances,
    tolerances_of,
    widened,
)
from parity.judge.doubt import Replay
from parity.judge.dtypes import dtypes_of, numbers_in
from parity.judge.noise import ROUNDS, Key, Noise
from parity.judge.random_rounding import Arithmetic
from parity.judge.rounding import is_repeated

Allowances = Mapping[Key, Allowance]
_GRADIENTS = ("input_grad", "param_grad")
_FIELDS = ("output", "arguments", "written", "parameters", "buffers", *_GRADIENTS)


def _inexact(path: Path, value: Any, checks: Checks) -> Iterator[Path]:
    """Yields the path of each floating-point value within Python's `value`."""
    if isinstance(value, Snapshot):
        if has_floats(value) and value.nbytes > 0:
            yield path
    elif isinstance(value, float):
        yield path
    elif isinstance(value, list):
        if not checks.has_tolerances and is_float_vector(value):
            yield path
        else:
            for index, item in enumerate(value):
                yield from _inexact((*path, index), item, checks)
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from _inexact((*path, key), item, checks)


def _of_cpp(outcome: Outcome, path: Path) -> Any:
    return outcome.cpp.at(path) if outcome.cpp else None


def _values(outcome: Outcome, checks: Checks) -> Iterator[tuple[Path, Any, Any]]:
    """Yields each floating-point value of Python with C++'s, which may tell its precision.

    Where C++ has no such value, Python's stands in.
    """
    for field in _FIELDS:
        for path in _inexact((field,), getattr(outcome.python, field), checks):
            python, cpp = outcome.python.at(path), _of_cpp(outcome, path)
            is_alike = is_vector(cpp) if isinstance(python, list) else isinstance(cpp, float)
            yield path, python, cpp if is_alike else python


def _by_tolerances(python: Any, cpp: Any, checks: Checks, budget: Budget | None) -> Allowance:
    """A tolerance that the user has not stated forgives only what `budget` does too."""
    rtol, atol = tolerances_of(python, cpp, checks)
    elements = python.elements() if isinstance(python, Snapshot) else np.array([python])
    limits = atol + rtol * np.nan_to_num(abs(widened(elements)), posinf=0)
    # They are stored no wider than the values, and rounded down so that nothing more passes.
    dtype = np.promote_types(elements.real.dtype, "float32")
    stored = np.minimum(limits, np.finfo(dtype).max).astype(dtype)
    stored = np.where(stored > limits, np.nextafter(stored, dtype.type(0)), stored)
    return replace(budget.allowance(), limits=stored) if budget else Allowance(stored, 1)


def _run_all_rounds(
    budgets: Mapping[Key, Budget], replay: Replay, declared: Precision | None
) -> None:
    noise = Noise(replay)
    arithmetic = Arithmetic(declared, numbers_in(budget.dtype for budget in budgets.values()))
    for round_ in ROUNDS:
        taking = {
            (index, path): budget
            for (index, path), budget in budgets.items()
            if round_.gain == 1 or (path[0] in _GRADIENTS and budget.dtype.itemsize < 8)
        }
        if taking and not noise.measure(taking, round_, arithmetic).has_rounded:
            return


def _budgets(
    outcomes: Mapping[int, Outcome],
    pairs: Mapping[Key, tuple[Any, Any]],
    checks: Checks,
    replay: Replay,
    device: str,
) -> dict[Key, Budget]:
    budgets, repeatable = {}, {}
    again = dict(replay(outcomes.keys())) if pairs else {}
    tolerances = stated_tolerances(checks) if checks.has_tolerances else None
    for (index, path), dtype in dtypes_of(outcomes, pairs, replay).items():
        python = pairs[index, path][0]
        budget = Budget(python, python, dtype, path[0] in _GRADIENTS, checks.precision, tolerances)
        budgets[index, path] = budget
        # A value that moves by itself gets the fixed budget, or that would pass for rounding.
        if index in again and is_repeated(python, again[index].at(path), dtype, device):
            repeatable[index, path] = budget
    _run_all_rounds(repeatable, replay, checks.precision)
    for budget in budgets.values():
        budget.is_final = True
    return budgets


def allowances(
    outcomes: Mapping[int, Outcome], checks: Checks, replay: Replay, device: str
) -> Allowances:
    """Measures the budget of every floating-point value in the outcomes."""
    pairs = {
        (index, path): (python, cpp)
        for index, outcome in outcomes.items()
        for path, python, cpp in _values(outcome, checks)
    }
    has_both = checks.rtol is not None and checks.atol is not None
    budgets = {} if has_both else _budgets(outcomes, pairs, checks, replay, device)
    if checks.has_tolerances:
        return {key: _by_tolerances(*pair, checks, budgets.get(key)) for key, pair in pairs.items()}
    return {key: budget.allowance() for key, budget in budgets.items()}
