"""Cases for a user's own C++ functions, modules and objects."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any

import torch
from torch import nn

from parity.build.codegen.ports import function_entry, is_exported_file, loading, object_entry
from parity.core.model.calls import Call, as_call, as_script, spell_arguments
from parity.core.model.case import (
    Case,
    Checks,
    Entry,
    Inexpressible,
    Mode,
    Port,
    Project,
    Show,
    Step,
    Trial,
)
from parity.core.model.errors import AbsentInCpp, CaseError
from parity.core.system.heap import long_lived
from parity.core.values.crossing import plain_argument
from parity.core.values.positions import Positions
from parity.core.values.seeding import seed_of
from parity.core.values.tensors import differentiable_in
from parity.ports.inputs import Inputs, as_calls, is_strategy, simplest
from parity.ports.policy import PORTS
from parity.ports.vary.sized import Sized, is_function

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


def _built_name(cpp: Any, case: str) -> str:
    is_operator = isinstance(cpp, torch._ops.OpOverload | torch._ops.OpOverloadPacket)
    return f"torch.ops.{cpp}" if is_operator else _python_name(cpp, f"{case}_port")


def _exported(cpp: str, folder: Path) -> str:
    """The expression for it, if it is the path of an exported model."""
    if not is_exported_file(cpp):
        return cpp
    if not (folder / cpp).is_file():
        raise CaseError(
            f"{folder / cpp} does not exist. A Suite's paths are relative to its module."
        )
    # Relative, so that a recording can move with its repository.
    return loading(Path(os.path.relpath((folder / cpp).resolve(), folder.resolve())))


def _takes(cpp: str, port: Port, project: Project) -> frozenset[str]:
    """The forms in which the port may ask for the original's weights."""
    takes = set(re.findall(r"\bparity\s*::\s*(weights|weights_file)\s*\(", cpp))
    if "weights" in takes and not project.libtorch:
        raise CaseError("parity::weights() needs libtorch. Take parity::weights_file() instead.")
    if port.export is not None and not callable(port.export):
        raise CaseError(f"`export` must be a function of (model, path), not {port.export!r:.80}.")
    if port.export is not None and port.weights == "own":
        raise CaseError('`export` gives the port its weights, so leave out weights="own".')
    # Python that makes an object shows only when it runs whether it asks for the file.
    if port.export is not None or (
        port.built and port.kind != "function" and port.weights != "own"
    ):
        takes.add("weights_file")
    return frozenset(takes)


def _cpp_arguments(step: Step, show: Show) -> str:
    values = step.cpp_values["arguments"][: step.cpp_values["given"]]
    return f"({', '.join(map(show, values))})"


def _steps_of_a_trace(calls: Any) -> tuple[Step, ...]:
    steps = []
    for number, (method, call) in enumerate(as_script(calls)):
        _crossing(Call((None, *call.args), call.kwargs), f"calls[{number}]")
        steps.append(
            Step(call.args, call.kwargs, cpp_method=method, mode="as_built", method=method)
        )
    return tuple(steps)


class PortCases:
    """Makes the case of one declaration."""

    def __init__(
        self, name: str, python: Any, cpp: Any, checks: Checks, project: Project, port: Port
    ) -> None:
        if isinstance(cpp, torch.jit.ScriptModule) and port.kind != "function":
            raise CaseError('C++ loads TorchScript from a file: save it, and give cpp="model.pt".')
        if callable(cpp):
            is_autograd = isinstance(cpp, type) and issubclass(cpp, torch.autograd.Function)
            port = replace(port, built=cpp.apply if is_autograd else cpp)
            cpp = _built_name(cpp, name)
        elif port.kind != "function" and isinstance(cpp, str | os.PathLike):
            cpp = _exported(os.fspath(cpp), port.folder)
        if not (isinstance(cpp, str) and cpp.strip()):
            raise CaseError(f"`cpp` must be C++ text, such as 'port::{name}', not {cpp!r:.80}.")
        if not callable(python):
            raise CaseError(f"`python` must be callable, not a {type(python).__name__}.")
        self._name = name
        self._python = python
        self._cpp = cpp.strip().removesuffix(";")
        self._checks = replace(checks, gradients=project.libtorch or bool(port.built))
        self._project = project
        self._port = replace(port, takes=_takes(cpp, port, project))
        trial = Trial(python, (), torch.get_default_dtype(), seed=seed_of(name), keeps_offsets=True)
        self._trial = replace(trial, excuses=trial.excuses | {"no_gradients"})

    def _floats(self, call: Call) -> tuple[torch.Tensor, ...]:
        return differentiable_in((call.args, call.kwargs)) if self._checks.gradients else ()

    def _at_the_defaults(self, given: Any, keyword: str) -> Any:
        """What a function of sizes gives by default. The port keeps the function."""
        sized = Sized(given, keyword, seed_of(self._name))
        self._port = replace(self._port, sized=sized)
        return sized.own

    def _calls_in(self, inputs: Inputs) -> list[Call]:
        if not is_function(inputs):
            return as_calls(inputs)
        if not isinstance(own := self._at_the_defaults(inputs, "inputs"), Call | tuple):
            raise CaseError(
                f"The function for `inputs` returns a {type(own).__name__}. It gives one call: "
                "a tuple of arguments, such as (x,), or parity.call(x, mask=m)."
            )
        return as_calls([own])

    def function(self, inputs: Inputs) -> Case:
        positions = Positions(self._python)

        def bound(call: Call, path: str = "a variation") -> Step:
            plain = _crossing(call, path)
            step = positions.bound(Step(call.args, call.kwargs), plain.args, plain.kwargs)
            return step if _is_scalar(step) else replace(step, differentiate=self._floats(call))

        def step_of(number: int, call: Call) -> Step | Inexpressible:
            try:
                return bound(call, f"inputs[{number}]")
            except AbsentInCpp as absent:
                return Inexpressible(str(absent))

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
            steps = [step_of(number, call) for number, call in enumerate(self._calls_in(inputs))]
        port = replace(self._port, shrink=shrink if is_strategy(inputs) else None, step_of=bound)
        entry = (
            Entry("", "") if port.built else function_entry(self._name, self._cpp, self._project)
        )
        return Case(
            entry,
            partial(self._function_trials, steps),
            spell,
            self._checks,
            self._project,
            port=port,
            policy=PORTS,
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
            if self._port.built:
                cpp += "()"
            if step is None:
                return python, cpp
            method = f".{step.method}" if step.method else ""
            cpp_method = method if self._port.built else f".{step.cpp_method}"
            return (
                f"{python}{method}{spell_arguments(step, show)}",
                f"{cpp}{cpp_method}{_cpp_arguments(step, show)}",
            )

        make = (lambda: self._python) if isinstance(self._python, nn.Module) else self._python
        trial = replace(
            self._trial,
            python=make,
            steps=tuple(steps),
            construction=Step(mode="as_built"),
            is_trace=self._port.kind == "trace",
        )
        methods = (step.cpp_method for step in steps)
        entry = Entry("", "") if self._port.built else object_entry(self._name, self._cpp, methods)
        return Case(
            entry, lambda: [trial], spell, checks, self._project, port=self._port, policy=PORTS
        )

    def module(self, inputs: Inputs, modes: Sequence[Mode]) -> Case:
        def step_of(call: Call, path: str = "a variation") -> Step:
            _crossing(call, path)
            return Step(
                call.args, call.kwargs, cpp_method="forward", differentiate=self._floats(call)
            )

        calls = self._calls_in(inputs)
        steps = [step_of(call, f"inputs[{number}]") for number, call in enumerate(calls)]
        self._port = replace(self._port, step_of=step_of)
        # Once a mode has been set, the one that the module started in is gone.
        ordered = sorted(modes, key=lambda mode: mode != "as_built")
        return self._object(
            [replace(step, mode=mode) for mode in ordered for step in steps], self._checks
        )

    def trace(self, calls: Inputs) -> Case:
        own = self._at_the_defaults(calls, "calls") if is_function(calls) else calls
        steps, self._port = _steps_of_a_trace(own), replace(self._port, steps_of=_steps_of_a_trace)
        return self._object(steps, replace(self._checks, gradients=False))
