"""Runs a trial under many seeds, where the two sides draw other random numbers."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch import Tensor

from parity.core.model.case import Checks, Probe, Trial
from parity.core.model.mismatch import Mismatch, Path, Raised
from parity.core.model.notes import Doubt, Note, Omission, Remark
from parity.core.model.observation import Observation, Outcome
from parity.core.model.result import Aspect
from parity.core.values.snapshot import Snapshot
from parity.core.values.tensors import is_inexact
from parity.core.values.wire import Arguments
from parity.engine.examination import Examination
from parity.engine.replay import Replayer
from parity.judge.distributions import (
    Samples,
    has_rare_values,
    other_distributions,
    smallest_factor,
)
from parity.ports.vary.work import Work

FEWEST_SEEDS, _USUAL_SEEDS, MOST_SEEDS = 128, 512, 8192
# In elements that the original computes: all runs together, and those of the fewest seeds.
_USUAL_WORK, _MOST_WORK = 1 << 25, 1 << 31
_WORK_OF_A_CONSTRUCTION = 100_000
_MOST_ELEMENTS, _LEAST_OF_A_VALUE = 1 << 16, 64  # that are kept of one run
_ASPECTS: dict[str, Aspect] = {
    "output": "output",
    "arguments": "state",
    "written": "state",
    "parameters": "state",
    "buffers": "state",
    "input_grad": "input_grad",
    "param_grad": "param_grad",
}

_Key = tuple[int, Path]  # the index of a step, and the path of a value in it


def _values_in(value: Any, path: Path) -> Iterator[tuple[Path, Tensor]]:
    """A list of numbers is one value."""
    if isinstance(value, Snapshot):
        yield path, value.tensor()
    elif isinstance(value, int | float) or (
        isinstance(value, list) and value and all(isinstance(n, int | float) for n in value)
    ):
        # A plain number may have been computed in float32.
        has_floats = any(
            isinstance(n, float) for n in (value if isinstance(value, list) else [value])
        )
        yield path, torch.tensor(value, dtype=torch.float32 if has_floats else torch.float64)
    elif isinstance(value, list | tuple | dict):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _values_in(item, (*path, key))


def _values_of(seen: Observation) -> dict[Path, Tensor]:
    found = (pair for name in _ASPECTS for pair in _values_in(getattr(seen, name), (name,)))
    return dict(found)


def _cropped(value: Tensor, most: int) -> Tensor:
    """Every other slice of its longest dimension is left out, until it is small enough."""
    value = torch.view_as_real(value) if value.is_complex() else value
    while value.numel() > most:
        dim = max(range(value.dim()), key=value.size)
        value = value.index_select(dim, torch.arange(0, value.size(dim), 2))
    return value


@dataclass
class _Runs:
    """What the two sides have given under each seed so far."""

    forms: dict[_Key, Tensor]  # Python's values in the call itself
    count: int = 0
    values: dict[_Key, tuple[list[Tensor], list[Tensor]]] = field(
        default_factory=lambda: defaultdict(lambda: ([], []))
    )
    reshaped: set[_Key] = field(default_factory=set)  # whose shapes vary
    has_python_raised: bool = False
    raised_in_cpp: tuple[int, str] | None = None

    @property
    def most_of_a_value(self) -> int:
        return max(_LEAST_OF_A_VALUE, _MOST_ELEMENTS // max(1, len(self.forms)))

    def add(self, outcome: Outcome) -> None:
        assert outcome.cpp
        self.has_python_raised |= outcome.python.raised
        if outcome.cpp.error is not None:
            self.raised_in_cpp = self.raised_in_cpp or (outcome.index, outcome.cpp.error)
        for side, seen in enumerate((outcome.python, outcome.cpp)):
            for path, value in _values_of(seen).items():
                if (key := (outcome.index, path)) in self.forms:
                    self.values[key][side].append(_cropped(value, self.most_of_a_value))
                    if value.shape != self.forms[key].shape:
                        self.reshaped.add(key)

    def _samples(self, key: _Key) -> Samples:
        sides, dtype = self.values[key], self.forms[key].dtype
        count, eps = min(map(len, sides)), torch.finfo(dtype).eps if is_inexact(dtype) else 0
        if key not in self.reshaped:
            python, cpp = (torch.stack(runs[:count]).double() for runs in sides)
            return Samples(python, cpp, eps)
        python, cpp = (
            torch.tensor(
                [[run.numel(), float(run.double().mean())] for run in runs[:count]]
            ).double()
            for runs in sides
        )
        return Samples(python, cpp, max(eps, torch.finfo(torch.float32).eps), is_of_lengths=True)

    def random_values(self) -> dict[_Key, Samples]:
        """The others have been compared exactly, in the call itself."""
        found = {key: self._samples(key) for key, sides in self.values.items() if all(sides)}
        found = {key: samples for key, samples in found.items() if _varies(samples)}
        # Some gradients are zero but for rounding, so all those of a call count as one value.
        of_gradients = [key for key in found if key[1][0].endswith("_grad")]
        floor = max((found[key].size for key in of_gradients), default=0)
        return found | {key: replace(found[key], floor=floor) for key in of_gradients}

    def other_courses(self) -> Iterator[tuple[_Key, Note]]:
        """The values that one side gives far more often than the other."""
        for key, (python, cpp) in self.values.items():
            if abs(len(python) - len(cpp)) > 5 * math.sqrt(self.count):
                yield key, Remark.OTHER_COURSE(python=len(python), cpp=len(cpp), seeds=self.count)


def _varies(samples: Samples) -> bool:
    sides = samples.python.nan_to_num(), samples.cpp.nan_to_num()
    return any(bool((runs != runs[0]).any()) for runs in sides)


def work_of(exam: Examination, trial: Trial, outcomes: Sequence[Outcome]) -> int:
    work, steps = Work(), range(len(trial.steps))
    list(Replayer(exam.case, trial, exam.backend.device)(steps, lambda _: work, backward=False))
    moved = sum(value.numel() for each in outcomes for value in _values_of(each.python).values())
    return work.done + moved + (_WORK_OF_A_CONSTRUCTION if trial.construction else 0)


def _sample(exam: Examination, trial: Trial, runs: _Runs, seeds: int) -> Outcome | None:
    """Adds runs up to that many. Returns a step that fails by itself, as one does that crashes."""
    marks = replace(trial.probe or Probe(), is_compared=False)
    numbers = range(runs.count + 1, seeds + 1)
    for _, outcomes in exam.judge(replace(trial, probe=replace(marks, sample=n)) for n in numbers):
        exam.backend.renew(False)
        for outcome in outcomes:
            if outcome.has_fault:
                return outcome
            if outcome.step and outcome.cpp and not outcome.is_retried:
                runs.add(outcome)
    runs.count = seeds
    return None


def _mismatch(trial: Trial, outcome: Outcome, path: Path, fact: Note) -> Mismatch:
    assert outcome.step
    group, *keys = path
    name = ""
    if group in ("arguments", "input_grad"):
        name = Arguments(trial, outcome.step).labels[keys.pop(0)]
    elif group == "written":
        name = f"argument {keys.pop(0)}"
    elif group != "output":
        name = keys.pop(0)
    return Mismatch(_ASPECTS[group], name + "".join(f"[{key!r}]" for key in keys), fact)


def _judge(
    exam: Examination, trial: Trial, steps: dict[int, Outcome], runs: _Runs
) -> list[Samples]:
    """Adds each difference to the outcome of its step, and returns what was compared."""
    if runs.raised_in_cpp and not runs.has_python_raised:
        index, message = runs.raised_in_cpp
        outcome = steps.get(index) or steps[min(steps)]
        outcome.findings.add(Mismatch("refusal", "", Raised("C++", message)))
    values, found = runs.random_values(), dict(runs.other_courses())
    if values:
        keys, facts = list(values), other_distributions(list(values.values()), exam.case.checks)
        found |= {keys[position]: fact for position, fact in facts.items()}
    for (index, path), fact in found.items():
        steps[index].findings.add(_mismatch(trial, steps[index], path, fact))
    return list(values.values())


def _needs_more_seeds(compared: list[Samples], checks: Checks) -> bool:
    return any(map(has_rare_values, compared)) or math.isinf(smallest_factor(compared, checks))


def compare_distributions(
    exam: Examination, trial: Trial, outcomes: Sequence[Outcome], most_seeds: int
) -> list[Samples]:
    """Adds what it finds to those `outcomes` of the trial in which the sides drew other numbers."""
    steps = {outcome.index: outcome for outcome in outcomes if not outcome.is_conclusive}
    # Once the case's own distribution differs, that of every derived call would too.
    if not steps or exam.tally.has_fault_of("distribution"):
        return []
    trial = replace(trial, steps=trial.steps[: max(steps) + 1], is_sweep=False)
    work = work_of(exam, trial, list(steps.values()))
    if work * FEWEST_SEEDS > _MOST_WORK:
        steps[min(steps)].notes += (Doubt.TOO_LARGE_TO_SAMPLE(),)
        return []
    runs = _Runs(
        {(n, path): value for n, o in steps.items() for path, value in _values_of(o.python).items()}
    )
    seeds = max(FEWEST_SEEDS, min(most_seeds, _USUAL_SEEDS, _USUAL_WORK // max(work, 1)))
    while True:
        if failed := _sample(exam, trial, runs, seeds):
            first = steps[min(steps)]
            first.lost = failed.lost
            first.findings.add(*failed.mismatches)
            return []
        compared = _judge(exam, trial, steps, runs)
        if any(outcome.has_fault for outcome in steps.values()):
            return []
        seeds *= 4
        may_go_on = seeds <= most_seeds and seeds * work <= _MOST_WORK
        if not (may_go_on and compared and _needs_more_seeds(compared, exam.case.checks)):
            break
    if any(runs.forms[key].numel() > runs.most_of_a_value for key in runs.random_values()):
        steps[min(steps)].notes += (Omission.SOME_ELEMENTS(),)
    return compared
