"""Measures ahead of time how far each value may lie from Python's, for a replay without Python."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from itertools import count, islice
from typing import Any

import numpy as np

from parity.core.model.case import Checks
from parity.core.model.mismatch import Path
from parity.core.model.observation import Outcome
from parity.core.values.snapshot import Snapshot
from parity.judge.budget import Allowance, Budget, precision_of
from parity.judge.compare import TOLERANCES, is_vector, tolerances_of, widened
from parity.judge.doubt import Replay
from parity.judge.random_rounding import RandomRounding
from parity.judge.rounding import ROUNDS, has_float32_inputs, is_repeated

Allowances = Mapping[tuple[int, Path], Allowance]  # by the index of a step, and a value's path
_GRADIENTS = ("input_grad", "param_grad")
_FIELDS = ("output", "arguments", "written", "parameters", "buffers", *_GRADIENTS)


def _is_one_vector(python: Any, cpp: Any) -> bool:
    """Tells whether a list is judged as a whole, as it is if either side has floats in it."""
    if not is_vector(python):
        return False
    items = [*python, *cpp] if is_vector(cpp) else python
    return any(isinstance(item, float) for item in items)


def _inexact(outcome: Outcome, path: Path, value: Any, checks: Checks) -> Iterator[Path]:
    """Yields the path of each floating-point value within Python's `value`."""
    if isinstance(value, Snapshot):
        if value.dtype in TOLERANCES and value.nbytes > 0:
            yield path
    elif isinstance(value, float):
        yield path
    elif isinstance(value, list):
        if not checks.has_tolerances and _is_one_vector(value, _of_cpp(outcome, path)):
            yield path
        else:
            for index, item in enumerate(value):
                yield from _inexact(outcome, (*path, index), item, checks)
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from _inexact(outcome, (*path, key), item, checks)


def _of_cpp(outcome: Outcome, path: Path) -> Any:
    return outcome.cpp.at(path) if outcome.cpp else None


def _values(outcome: Outcome, checks: Checks) -> Iterator[tuple[Path, Any, Any]]:
    """Yields each floating-point value of Python with C++'s, which may tell its precision.

    Where C++ has no such value, Python's stands in.
    """
    for field in _FIELDS:
        for path in _inexact(outcome, (field,), getattr(outcome.python, field), checks):
            python, cpp = outcome.python.at(path), _of_cpp(outcome, path)
            is_alike = is_vector(cpp) if isinstance(python, list) else isinstance(cpp, float)
            yield path, python, cpp if is_alike else python


def _by_tolerances(path: Path, python: Any, cpp: Any, checks: Checks) -> Allowance:
    is_tensor = isinstance(python, Snapshot)
    if is_tensor and path[0] != "output":
        checks = replace(checks, scales_atol=False)
    rtol, atol = tolerances_of(python, cpp, checks)
    elements = python.elements() if is_tensor else np.array([python])
    sizes = abs(widened(elements))
    limits = atol + rtol * np.where(np.isfinite(sizes), sizes, 0)
    # They are stored no wider than the values, and rounded down so that nothing more passes.
    dtype = np.promote_types(elements.real.dtype, "float32")
    stored = np.minimum(limits, np.finfo(dtype).max).astype(dtype)
    return Allowance(np.where(stored > limits, np.nextafter(stored, dtype.type(0)), stored), 1)


def _run_all_rounds(budgets: dict[tuple[int, Path], Budget], replay: Replay) -> None:
    seeds = count()
    for round_ in ROUNDS:
        taking: dict[int, list[tuple[Path, Budget]]] = {}
        for (index, path), budget in budgets.items():
            if round_.gain == 1 or (path[0] in _GRADIENTS and budget.precision.itemsize < 8):
                taking.setdefault(index, []).append((path, budget))
        if not taking:
            continue
        for seed in islice(seeds, round_.runs):
            rounding = RandomRounding(seed, round_.gain)
            for index, seen in replay(taking.keys(), rounding.around):
                for path, budget in taking[index]:
                    budget.add_run(seen.at(path), round_.gain)
            if not rounding.dtypes:  # the original computes nothing with torch
                return


def allowances(
    outcomes: Mapping[int, Outcome],
    checks: Checks,
    replay: Replay,
    typical: Callable[[Outcome], float],
    device: str,
) -> Allowances:
    """Measures the budget of every floating-point value in the outcomes."""
    values = {
        (index, path): pair
        for index, outcome in outcomes.items()
        for path, *pair in _values(outcome, checks)
    }
    if checks.has_tolerances:
        return {
            key: _by_tolerances(key[1], ours, its, checks) for key, (ours, its) in values.items()
        }
    budgets, repeatable = {}, {}
    again = dict(replay(outcomes.keys())) if values else {}
    for (index, path), (python, cpp) in values.items():
        outcome = outcomes[index]
        precision = precision_of(python, cpp, has_float32_inputs(outcome))
        size = typical(outcome) if path == ("output",) else 0
        budget = budgets[index, path] = Budget(
            python, python, precision, size, path[0] in _GRADIENTS
        )
        # A value that moves by itself gets the fixed budget, or that would pass for rounding.
        if index in again and is_repeated(python, again[index].at(path), precision, device):
            repeatable[index, path] = budget
    _run_all_rounds(repeatable, replay)
    for budget in budgets.values():
        budget.is_final = True
    return {key: budget.allowance() for key, budget in budgets.items()}
