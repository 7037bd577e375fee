"""Cases for a user's own C++ functions, modules and objects."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby
from typing import Any

import torch
from torch import nn

from parity.codegen.ports import function_entry, object_entry
from parity.declare.inputs import as_calls, is_strategy, simplest
from parity.model.calls import Call, as_call, as_script, spell_arguments
from parity.model.case import Case, Checks, Inexpressible, Mode, Port, Project, Show, Step, Trial
from parity.model.errors import AbsentInCpp, CaseError
from parity.system.heap import long_lived
from parity.values.crossing import plain_argument
from parity.values.positions import Positions
from parity.values.seeding import seed_of
from parity.values.tensors import differentiable_in

_SWEEP_POINTS = 500
_SCALARS = (int, float, bool, str, type(None))
_LONGEST_SHOWN = 80


def _crossing(call: Call, path: str) -> Call:
    """The call in plain values. A refusal names the path of what cannot cross."""
    return Call(
        tuple(plain_argument(value, f"{path}[{n}]") for n, value in enumerate(call.args)),
        {name: plain_argument(value, f"{path}.{name}") for name, value in call.kwargs.items()},
    )


def _is_scalar(step: Step | Inexpressible) -> bool:
    return isinstance(step, Step) and all(
        isinstance(value, _SCALARS) for value in step.cpp_values["arguments"]
    )


def _shown(cpp: str) -> str:
    text = " ".join(cpp.split())
    return text if len(text) <= _LONGEST_SHOWN else f"{text[:_LONGEST_SHOWN]}..."


def _python_name(python: Any, case: str) -> str:
    named = python.func if isinstance(python, partial) else python
    return getattr(named, "__name__", type(named).__name__).replace("<lambda>", case)


def _cpp_arguments(step: Step, show: Show) -> str:
    values = step.cpp_values["arguments"][: step.cpp_values["given"]]
    return f"({', '.join(map(show, values))})"


class PortCases:
    """Makes the case of one declaration."""

    def __init__(
        self, name: str, python: Any, cpp: str, checks: Checks, project: Project, port: Port
    ) -> None:
        if not (isinstance(cpp, str) and cpp.strip()):
            raise CaseError(f"`cpp` must be C++ text, such as 'port::{name}', not {cpp!r}.")
        if not callable(python):
            raise CaseError(f"`python` must be callable, not a {type(python).__name__}.")
        self._name = name
        self._python = python
        self._cpp = cpp.strip().removesuffix(";")
        self._checks = replace(checks, scales_atol=True)
        self._project = project
        takes = re.findall(r"\bparity\s*::\s*(weights|weights_file)\s*\(", cpp)
        self._port = replace(port, takes=frozenset(takes))
        trial = Trial(python, (), torch.get_default_dtype(), seed=seed_of(name))
        self._trial = replace(trial, excuses=trial.excuses | {"no_gradients"})

    def function(self, inputs: Iterable[Any]) -> Case:
        positions = Positions(self._python)

        def step_of(number: int, call: Call) -> Step | Inexpressible:
            try:
                plain = _crossing(call, f"inputs[{number}]")
            except AbsentInCpp as absent:
                return Inexpressible(str(absent))
            step = positions.bound(Step(call.args, call.kwargs), plain.args, plain.kwargs)
            return (
                step
                if _is_scalar(step)
                else replace(step, differentiate=differentiable_in((call.args, call.kwargs)))
            )

        def shrink(differs: Callable[[Trial], bool]) -> Trial | None:
            def trial_of(item: Any) -> Trial | None:
                step = step_of(0, as_call(item, 0))
                return replace(self._trial, steps=(step,)) if isinstance(step, Step) else None

            found = simplest(
                inputs, lambda item: bool((trial := trial_of(item)) and differs(trial))
            )
            return None if found is None else trial_of(found)

        def spell(_: Trial, step: Step | None, show: Show) -> tuple[str, str]:
            assert step
            python = _python_name(self._python, self._name) + spell_arguments(step, show)
            return python, _shown(self._cpp) + _cpp_arguments(step, show)

        with long_lived():
            steps = [step_of(number, call) for number, call in enumerate(as_calls(inputs))]
        port = replace(self._port, shrink=shrink if is_strategy(inputs) else None)
        entry = function_entry(self._name, self._cpp)
        return Case(
            entry,
            partial(self._function_trials, steps),
            spell,
            self._checks,
            self._project,
            port=port,
        )

    def _function_trials(
        self, steps: Sequence[Step | Inexpressible]
    ) -> Iterator[Trial | Inexpressible]:
        seed = self._trial.seed
        for are_scalar, group in groupby(steps, _is_scalar):
            items: list[Any] = list(group)
            size = _SWEEP_POINTS if are_scalar and len(steps) > _SWEEP_POINTS else 1
            for start in range(0, len(items), size):
                seed += 1
                if isinstance(items[start], Inexpressible):
                    yield items[start]
                else:
                    chunk = tuple(items[start : start + size])
                    yield replace(self._trial, steps=chunk, seed=seed, is_sweep=size > 1)

    def _object(self, steps: Sequence[Step], checks: Checks) -> Case:
        def spell(_: Trial, step: Step | None, show: Show) -> tuple[str, str]:
            python, cpp = f"{_python_name(self._python, self._name)}()", _shown(self._cpp)
            if step is None:
                return python, cpp
            method = f".{step.method}" if step.method else ""
            return (
                f"{python}{method}{spell_arguments(step, show)}",
                f"{cpp}.{step.cpp_method}{_cpp_arguments(step, show)}",
            )

        make = (lambda: self._python) if isinstance(self._python, nn.Module) else self._python
        trial = replace(
            self._trial,
            python=make,
            steps=tuple(steps),
            construction=Step(mode="as_built"),
            is_trace=self._port.kind == "trace",
        )
        entry = object_entry(self._name, self._cpp, (step.cpp_method for step in steps))
        return Case(entry, lambda: [trial], spell, checks, self._project, port=self._port)

    def module(self, inputs: Iterable[Any], modes: Sequence[Mode]) -> Case:
        steps = []
        for number, call in enumerate(as_calls(inputs)):
            _crossing(call, f"inputs[{number}]")
            wanted = differentiable_in((call.args, call.kwargs))
            steps.append(Step(call.args, call.kwargs, cpp_method="forward", differentiate=wanted))
        # Once a mode has been set, the one that the module started in is gone.
        ordered = sorted(modes, key=lambda mode: mode != "as_built")
        return self._object(
            [replace(step, mode=mode) for mode in ordered for step in steps], self._checks
        )

    def trace(self, calls: Iterable[Any]) -> Case:
        steps = []
        for number, (method, call) in enumerate(as_script(calls)):
            _crossing(Call((None, *call.args), call.kwargs), f"calls[{number}]")
            steps.append(
                Step(call.args, call.kwargs, cpp_method=method, mode="as_built", method=method)
            )
        return self._object(steps, replace(self._checks, gradients=False))
