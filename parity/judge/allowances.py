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
from parity.judge.compare import TOLERANCES, is_vector, tolerances_of
from parity.judge.doubt import Replay
from parity.judge.random_rounding import RandomRounding
from parity.judge.rounding import ROUNDS, has_float32_inputs, is_repeated

Allowances = Mapping[tuple[int, Path], Allowance]  # by the index of a step, and a value's path
_GRADIENTS = ("input_grad", "param_grad")
_FIELDS = ("output", "arguments", "written", "parameters", "buffers", *_GRADIENTS)


def _inexact(value: Any, path: Path, joins_lists: bool) -> Iterator[Path]:
    if isinstance(value, Snapshot):
        yield from [path] * (value.dtype in TOLERANCES and value.nbytes > 0)
    elif isinstance(value, float) or (
        joins_lists and is_vector(value) and any(isinstance(item, float) for item in value)
    ):
        yield path
    elif isinstance(value, list | dict):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _inexact(item, (*path, key), joins_lists)


def _values(outcome: Outcome, checks: Checks) -> Iterator[tuple[Path, Any, Any]]:
    """Each floating-point value of Python, with C++'s if it has one."""
    for field in _FIELDS:
        for path in _inexact(getattr(outcome.python, field), (field,), not checks.has_tolerances):
            python, cpp = outcome.python.at(path), outcome.cpp and outcome.cpp.at(path)
            is_alike = isinstance(cpp, float if isinstance(python, float) else type(python)) and cpp
            yield path, python, cpp if is_alike or cpp == 0 else python


def _by_tolerances(path: Path, python: Any, cpp: Any, checks: Checks) -> Allowance:
    checks = replace(checks, scales_atol=checks.scales_atol and path[0] == "output")
    rtol, atol = tolerances_of(python, cpp, checks)
    sizes = abs(python.elements() if isinstance(python, Snapshot) else np.array([python]))
    sizes = np.where(np.isfinite(sizes), sizes, 0).astype(np.promote_types(sizes.dtype, "float32"))
    return Allowance(atol + rtol * sizes, 1)


def _run_all_rounds(budgets: dict[tuple[int, Path], Budget], replay: Replay) -> None:
    seeds = count()
    for round_ in ROUNDS:
        taking: dict[int, list[tuple[Path, Budget]]] = {}
        for (index, path), budget in budgets.items():
            if round_.gain == 1 or (path[0] in _GRADIENTS and budget.precision.itemsize < 8):
                taking.setdefault(index, []).append((path, budget))
        for seed in islice(seeds, round_.runs if taking else 0):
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
        # Or whatever else changes from run to run would pass for rounding.
        if index in again and is_repeated(python, again[index].at(path), precision, device):
            repeatable[index, path] = budget
    _run_all_rounds(repeatable, replay)
    for budget in budgets.values():
        budget.is_final = True
    return {key: budget.allowance() for key, budget in budgets.items()}
