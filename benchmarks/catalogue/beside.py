"""Plants faults in each API that has a known difference, to see whether its entries hide them.

    python -m benchmarks.catalogue.beside [API ...]

A fault changes what C++ is asked or what it answers, so nothing has to be compiled for it.
"""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch

from benchmarks.catalogue.rig import Rig, rig
from parity.core.model.case import Step, Trial
from parity.core.model.errors import CaseError
from parity.core.model.observation import CONSTRUCTION, Answer, Observation
from parity.core.values.snapshot import Snapshot
from parity.core.values.tensors import map_leaves
from parity.core.values.wire import Arguments
from parity.engine.sides.cpp import CppSide
from parity.libtorch.apis.catalogue import find_checkable
from parity.libtorch.apis.nn.adapter import Adapter

Answers = dict[tuple[int, int], Answer]  # by the numbers of the trial and the step


def _off(value: Any) -> Any:
    """By 1%, or by one."""
    if isinstance(value, Snapshot):
        tensor = value.tensor()
        if tensor.is_floating_point() or tensor.is_complex():
            return Snapshot.of(tensor * 1.01)
        return Snapshot.of(~tensor if tensor.dtype == torch.bool else tensor + 1)
    if isinstance(value, bool):
        return not value
    return value * 1.01 if isinstance(value, float) else value + 1 if type(value) is int else value


@dataclass(frozen=True)
class Fault:
    kind: str
    name: str = ""
    asked: Callable[[Step], Step] = lambda step: step
    answered: Callable[[Step, Observation], Observation] = lambda step, seen: seen


def _ignoring(name: str, step: Step) -> Step:
    return replace(step, cpp_values={k: v for k, v in step.cpp_values.items() if k != name})


def _spoiling(field: str, method: str, step: Step, seen: Observation) -> Observation:
    if step.method != method:
        return seen
    changed: dict[str, Any] = {field: map_leaves(getattr(seen, field), _off)}
    return replace(seen, **changed)


def _faults(rig: Rig, api: str, trials: Iterable[Trial]) -> Iterator[Fault]:
    methods = {step.method for trial in trials for step in trial.steps}
    is_adapter = isinstance(find_checkable(api), Adapter)
    for method in [""] if is_adapter else sorted(methods):
        yield Fault("A wrong result", method, answered=partial(_spoiling, "output", method))
    for field in ("input_grad", "param_grad") * is_adapter:
        yield Fault("A wrong gradient", field, answered=partial(_spoiling, field, ""))
    for field in ("buffers", "arguments") * is_adapter:
        yield Fault("A wrong state", field, answered=partial(_spoiling, field, ""))
    for option in rig.cases[api].defaults:
        yield Fault("An option ignored", option, asked=partial(_ignoring, option))


def _asking(fault: Fault, trial: Trial) -> Trial:
    built = trial.construction and fault.asked(trial.construction)
    return replace(trial, construction=built, steps=tuple(map(fault.asked, trial.steps)))


def _answered(fault: Fault, step: Step | None, seen: Answer) -> Answer:
    has_result = step and isinstance(seen, Observation) and not (seen.error or seen.absent)
    return fault.answered(step, seen) if has_result else seen  # type: ignore[arg-type]


def _is_same(first: Answer, second: Answer) -> bool:
    if not (isinstance(first, Observation) and isinstance(second, Observation)):
        return type(first) is type(second)
    # As text, since NaN is not equal to itself.
    texts = (
        map_leaves(seen.output, lambda v: repr(v) if v != v else v) for seen in (first, second)
    )
    return replace(first, output=next(texts)) == replace(second, output=next(texts))


def _run(
    rig: Rig, api: str, trials: Mapping[int, Trial], fault: Fault, causes: set[str]
) -> Answers | None:
    """C++'s answers, or None as soon as a difference has no known cause. Adds to `causes`."""
    asked = {number: _asking(fault, trial) for number, trial in trials.items()}
    numbers, answers = {id(trial): number for number, trial in asked.items()}, {}

    class Faulty(CppSide):
        def _kept(self, index: int, seen: Answer) -> Answer:
            if (number := numbers.get(id(self._trial))) is not None:
                answers[number, index] = copy(seen) if isinstance(seen, Observation) else seen
            return seen

        def construct(self) -> Answer:
            return self._kept(CONSTRUCTION, super().construct())

        def step(self, index: int, arguments: Arguments) -> Answer:
            seen = super().step(index, arguments)
            return self._kept(index, _answered(fault, arguments.step, seen))

    with closing(rig.run(api, asked.values(), Faulty)) as judged:  # type: ignore[type-var]
        for item in (item for _, _, found in judged for item in found):
            if item.cause is None:
                return None
            causes.update([item.cause.id] * (not item.cause.is_inherited))
    return answers


def _causes(rig: Rig, api: str, trials: Mapping[int, Trial], fault: Fault) -> set[str]:
    causes: set[str] = set()
    _run(rig, api, trials, fault, causes)
    return causes


def _reached(fault: Fault, trials: Mapping[int, Trial], right: Answers) -> dict[int, Trial]:
    """The trials in which it changes a request or an answer."""
    reached = {}
    for (number, index), seen in right.items():
        trial = trials[number]
        step = trial.construction if index == CONSTRUCTION else trial.steps[index]
        assert step
        is_asked = len(fault.asked(step).cpp_values) != len(step.cpp_values)
        if is_asked or not _is_same(_answered(fault, step if index >= 0 else None, seen), seen):
            reached[number] = trial
    return reached


def main() -> None:
    planted, caught = Counter[str](), Counter[str]()
    with rig() as own:
        for api in (apis := sys.argv[1:] or own.apis_with_entries):
            trials = dict(enumerate(own.trials(api)))
            causes: set[str] = set()
            right = _run(own, api, trials, Fault(""), causes)
            assert right is not None, f"{api} fails with no fault"
            for fault in _faults(own, api, trials.values()):
                try:
                    answers = _run(own, api, _reached(fault, trials, right), fault, set())
                except CaseError:  # C++ has no default for this option
                    continue
                if answers is None or any(
                    not _is_same(seen, right.get(key, seen)) for key, seen in answers.items()
                ):
                    # The suite also fails if an entry no longer shows.
                    is_caught = answers is None or bool(causes - _causes(own, api, trials, fault))
                    planted[fault.kind] += 1
                    caught[fault.kind] += is_caught
                    if not is_caught:
                        print(f"missed in {api}: {fault.kind}: {fault.name}", flush=True)
    print(f"\nIn {len(apis)} APIs:\n\n| Fault | Planted | Caught |\n|---|---|---|")
    for kind, count in [*planted.items(), ("All", planted.total())]:
        print(f"| {kind} | {count} | {caught.get(kind, caught.total())} |")


if __name__ == "__main__":
    main()
