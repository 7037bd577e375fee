"""Drops the mismatches that a second Python run shows to be noise."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

import torch

from parity.case import Case, Trial
from parity.compare import is_rounding, value_at
from parity.observation import Observation
from parity.run.trial import Outcome, python_alone
from parity.snapshot import Snapshot

# Takes one value from Python, from C++ and from the second run.
IsNoise = Callable[[Snapshot, Snapshot, Snapshot | None], bool]


@contextmanager
def _new_memory_filled_with_nan() -> Iterator[None]:
    was_on = torch.are_deterministic_algorithms_enabled()
    only_warned = torch.is_deterministic_algorithms_warn_only_enabled()
    torch.use_deterministic_algorithms(True, warn_only=True)
    try:
        yield
    finally:
        torch.use_deterministic_algorithms(was_on, warn_only=only_warned)


def _is_uninitialised(python: Snapshot, _: Snapshot, filled: Snapshot | None) -> bool:
    return filled is not None and bool((filled.tensor().isnan() & ~python.tensor().isnan()).any())


def _drop(
    outcomes: list[Outcome], second_run: Iterable[Observation], is_noise: IsNoise, note: str
) -> None:
    for outcome, second in zip(outcomes, second_run, strict=False):
        if outcome.step is None or outcome.cpp is None or second.raised:
            continue
        sides = outcome.python, outcome.cpp, second
        kept = [
            mismatch
            for mismatch in outcome.mismatches
            if not (mismatch.path and is_noise(*(value_at(side, mismatch.path) for side in sides)))
        ]
        if len(kept) < len(outcome.mismatches):
            outcome.mismatches, outcome.note = kept, note


def excuse_noise(case: Case, trial: Trial, outcomes: list[Outcome], device: str) -> None:
    if not any(m.path for outcome in outcomes if outcome.step for m in outcome.mismatches):
        return
    if case.checks.forgive_rounding and trial.default_dtype == torch.float32:
        note = "float32 values past the tolerance were rounding, by a float64 run"
        _drop(outcomes, python_alone(case, trial, device, widen=True), is_rounding, note)
    if trial.is_risky:
        note = "a value was not compared: Python reads it from uninitialised memory"
        with _new_memory_filled_with_nan():
            _drop(outcomes, python_alone(case, trial, device), _is_uninitialised, note)
