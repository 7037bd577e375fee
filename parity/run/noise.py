"""Drops the mismatches that a second Python run shows to be noise."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

import torch

from parity.judge.compare import TOLERANCES, Mismatch, largest_in, value_at
from parity.judge.rounding import is_cancellation, is_ill_conditioned, is_rounding
from parity.model.case import Case, Trial
from parity.model.observation import Observation
from parity.run.trial import Outcome, output_of, python_alone
from parity.values.snapshot import Snapshot
from parity.values.tensors import leaves_in, tensors_in

# Takes one value from Python, from C++ and from the second run, and the value's role.
IsNoise = Callable[[Any, Any, Any, Any], bool]
_ROLES = {"output": "output", "input_grad": "gradient", "param_grad": "gradient"}


@contextmanager
def _new_memory_marked() -> Iterator[None]:
    """With NaN, or with the largest integer."""
    was_on = torch.are_deterministic_algorithms_enabled()
    only_warned = torch.is_deterministic_algorithms_warn_only_enabled()
    torch.use_deterministic_algorithms(True, warn_only=True)
    try:
        yield
    finally:
        torch.use_deterministic_algorithms(was_on, warn_only=only_warned)


def _is_uninitialised(python: Any, cpp: Any, filled: Any, role: str) -> bool:
    if not isinstance(filled, Snapshot) or filled.header != python.header:
        return False
    now, before = filled.tensor(), python.tensor()
    if now.is_floating_point() or now.is_complex() or now.dtype == torch.bool:
        return bool((now.isnan() & ~before.isnan()).any())
    is_marked = now == torch.iinfo(now.dtype).max
    # The first run may have found the mark too, in memory that an earlier check left behind.
    was_left = now.dtype == torch.int64 and is_marked[before != cpp.tensor()].all()
    return bool(was_left or (is_marked & (now != before)).any())


def _is_excused(mismatch: Mismatch, sides: Iterable[Observation], is_noise: IsNoise) -> bool:
    with suppress(LookupError):  # the second run has no such value
        if mismatch.path:
            python, cpp, second = (value_at(side, mismatch.path) for side in sides)
            return is_noise(python, cpp, second, _ROLES.get(mismatch.aspect, "other"))
    return False


def _drop(
    outcomes: list[Outcome], second_run: Iterable[Observation], is_noise: IsNoise, note: str
) -> None:
    for outcome, second in zip(outcomes, second_run, strict=False):
        if outcome.step is None or outcome.cpp is None or second.raised:
            continue
        sides = outcome.python, outcome.cpp, second
        kept = [item for item in outcome.mismatches if not _is_excused(item, sides, is_noise)]
        if len(kept) < len(outcome.mismatches):
            outcome.mismatches, outcome.note = kept, outcome.note if kept else note


def _coarsest(trial: Trial) -> torch.dtype | None:
    steps = [step for step in (trial.construction, *trial.steps) if step]
    dtypes = {trial.dtype_of(tensor) for tensor in tensors_in([s.named_arguments() for s in steps])}
    dtypes |= {trial.default_dtype} if trial.default_dtype.itemsize == 2 else set()
    return max(dtypes & TOLERANCES.keys(), key=lambda dtype: TOLERANCES[dtype], default=None)


def _largest_value(seen: Observation) -> float:
    values = seen.output, seen.input_grad, seen.param_grad
    return max(map(largest_in, leaves_in(values, Snapshot)), default=0)


def excuse_rounding(
    trial: Trial, outcomes: list[Outcome], float64_run: Iterable[Observation]
) -> None:
    note = "values past the tolerance were rounding, by a float64 run"
    _drop(outcomes, float64_run, partial(is_rounding, coarsest=_coarsest(trial)), note)


def excuse_noise(case: Case, trial: Trial, outcomes: list[Outcome], device: str) -> None:
    if not any(m.path for outcome in outcomes if outcome.step for m in outcome.mismatches):
        return
    if trial.is_risky or (case.checks.forgive_rounding and trial.default_dtype != torch.float64):
        like = output_of(outcomes[-1].cpp) if case.port else None
        second_run = list(python_alone(case, trial, device, widen=True, like=like))
        excuse_rounding(trial, outcomes, second_run)
    if trial.is_risky:
        note = "a value was not compared: in low precision, Python's own is far from a float64 run"
        _drop(outcomes, second_run, partial(is_ill_conditioned, coarsest=_coarsest(trial)), note)
        note = "a gradient was not compared: it is what rounding leaves of terms that cancel"
        for outcome, second in zip(outcomes, second_run, strict=False):
            if outcome.mismatches:
                is_noise = partial(is_cancellation, largest=_largest_value(outcome.python))
                _drop([outcome], [second], is_noise, note)
        note = "a value was not compared: Python reads it from uninitialised memory"
        with _new_memory_marked():
            _drop(outcomes, python_alone(case, trial, device), _is_uninitialised, note)
