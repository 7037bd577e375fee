"""Plants faults in each API that has a known difference, to see whether its entries hide them.

    python -m benchmarks.catalogue.beside [API ...]

A fault changes what C++ is asked or what it answers, so nothing has to be compiled for it.
"""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch

from benchmarks.catalogue.rig import Rig, rig
from parity.apis.catalogue import find_checkable
from parity.apis.nn.adapter import Adapter
from parity.model.case import Step, Trial
from parity.model.errors import CaseError
from parity.model.observation import Answer, Observation
from parity.sides.cpp import CppSide
from parity.values.snapshot import Snapshot
from parity.values.tensors import map_leaves
from parity.values.wire import Arguments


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


def _faults(rig: Rig, api: str, trials: list[Trial]) -> Iterator[Fault]:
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


def _run(rig: Rig, api: str, trials: list[Trial], fault: Fault) -> list[Answer] | None:
    """C++'s answers, or None as soon as a difference has no known cause."""
    answers = []

    class Faulty(CppSide):
        def construct(self) -> Answer:
            answers.append(seen := super().construct())
            return seen

        def step(self, index: int, arguments: Arguments) -> Answer:
            seen = super().step(index, arguments)
            if isinstance(seen, Observation) and seen.error is None and seen.absent is None:
                seen = fault.answered(arguments.step, seen)
            answers.append(replace(seen) if isinstance(seen, Observation) else seen)
            return seen

    def asked(trial: Trial) -> Trial:
        built = trial.construction and fault.asked(trial.construction)
        return replace(trial, construction=built, steps=tuple(map(fault.asked, trial.steps)))

    with closing(rig.run(api, map(asked, trials), Faulty)) as judged:  # type: ignore[type-var]
        if any(item.cause is None for _, _, found in judged for item in found):
            return None
    return [seen if isinstance(seen, Observation) else Observation() for seen in answers]


def main() -> None:
    planted, caught = Counter[str](), Counter[str]()
    with rig() as own:
        for api in (apis := sys.argv[1:] or own.apis_with_entries):
            trials = own.trials(api)
            right = _run(own, api, trials, Fault(""))
            assert right is not None, f"{api} fails with no fault"
            for fault in _faults(own, api, trials):
                try:
                    answers = _run(own, api, trials, fault)
                except CaseError:  # C++ has no default for this option
                    continue
                if answers != right:  # or it is no fault
                    planted[fault.kind] += 1
                    caught[fault.kind] += answers is None
                    if answers is not None:
                        print(f"missed in {api}: {fault.kind}: {fault.name}", flush=True)
    print(f"\nIn {len(apis)} APIs:\n\n| Fault | Planted | Caught |\n|---|---|---|")
    for kind, count in [*planted.items(), ("All", planted.total())]:
        print(f"| {kind} | {count} | {caught.get(kind, caught.total())} |")


if __name__ == "__main__":
    main()
