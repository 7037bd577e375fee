"""Drops the mismatches that a second Python run shows to be noise."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import torch

from parity.case import Case, Trial
from parity.compare import Mismatch, value_at
from parity.observation import Observation
from parity.rounding import is_ill_conditioned, is_rounding
from parity.run.trial import Outcome, output_of, python_alone
from parity.snapshot import Snapshot

# Takes one value from Python, from C++ and from the second run, and the value's role.
IsNoise = Callable[[Any, Any, Any, Any], bool]
_ROLES = {"output": "output", "input_grad": "gradient", "param_grad": "gradient"}


@contextmanager
def _new_memory_filled_with_nan() -> Iterator[None]:
    was_on = torch.are_deterministic_algorithms_enabled()
    only_warned = torch.is_deterministic_algorithms_warn_only_enabled()
    torch.use_deterministic_algorithms(True, warn_only=True)
    try:
        yield
    finally:
        torch.use_deterministic_algorithms(was_on, warn_only=only_warned)


def _is_uninitialised(python: Any, _: Any, filled: Any, role: str) -> bool:
    return isinstance(filled, Snapshot) and bool(
        (filled.tensor().isnan() & ~python.tensor().isnan()).any()
    )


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


def excuse_rounding(outcomes: list[Outcome], float64_run: Iterable[Observation]) -> None:
    note = "values past the tolerance were rounding, by a float64 run"
    _drop(outcomes, float64_run, is_rounding, note)


def excuse_noise(case: Case, trial: Trial, outcomes: list[Outcome], device: str) -> None:
    if not any(m.path for outcome in outcomes if outcome.step for m in outcome.mismatches):
        return
    if trial.is_risky or (case.checks.forgive_rounding and trial.default_dtype != torch.float64):
        like = output_of(outcomes[-1].cpp) if case.port else None
        second_run = list(python_alone(case, trial, device, widen=True, like=like))
        excuse_rounding(outcomes, second_run)
    if trial.is_risky:
        note = "a value was not compared: in low precision, Python's own is far from a float64 run"
        _drop(outcomes, second_run, is_ill_conditioned, note)
        note = "a value was not compared: Python reads it from uninitialised memory"
        with _new_memory_filled_with_nan():
            _drop(outcomes, python_alone(case, trial, device), _is_uninitialised, note)
