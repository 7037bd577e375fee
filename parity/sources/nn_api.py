"""Cases for a torch.nn API, which run on its generated adapter."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import torch
from torch import nn

from parity.case import Case, Checks, Entry, Inexpressible, Mode, Nested, Show, Step, Trial
from parity.codegen.adapters import adapter_entry
from parity.compiler.toolchain import Toolchain
from parity.errors import AbsentInCpp, CaseError
from parity.sources.calls import Call, spell_arguments
from parity.surface import spelling
from parity.surface.headers import read_frontend
from parity.surface.pairing import Binder, Pairing
from parity.surface.python_api import PythonApi, find_api
from parity.tensors import differentiable_in

_TAKES_OBJECTS = re.compile(r"function<|AnyModule|Layer$")


class BadSignature(CaseError):
    """Python's own signature does not take the arguments, so there is no call to compare."""


@cache
def _frontend_include() -> Path:
    return Toolchain.from_environment().frontend_include


def unwrap(python: Any) -> tuple[PythonApi | None, Call]:
    """The torch.nn API that `python` is, and the arguments that a `partial` gives it."""
    if isinstance(python, partial):
        return find_api(python.func), Call(python.args, python.keywords)
    return find_api(python), Call()


def _options_of(module: nn.Module, binder: Binder) -> dict[str, Any]:
    if type(module) in spelling.OPTIONS_OF_INSTANCE:
        return spelling.OPTIONS_OF_INSTANCE[type(module)](module)
    names = [name for name in binder.python.parameters if name not in spelling.NOT_OPTIONS]
    if any(not hasattr(module, name) for name in names) or module.state_dict():
        raise CaseError(f"An instance of {type(module).__name__} cannot be passed as an option.")
    return {name: getattr(module, name) for name in names}


class Adapter:
    def __init__(self, api: PythonApi) -> None:
        self.api = api
        cpp = read_frontend(_frontend_include()).api(api.name, api.is_module)
        self.pairing = Pairing.of(api, cpp)
        self.entry = adapter_entry(cpp)
        self.helpers: dict[Entry, None] = {}

    @property
    def takes_objects(self) -> bool:
        types = (text for binder in self.pairing.binders for text in binder.cpp_types.values())
        return any(map(_TAKES_OBJECTS.search, types))

    def _nested(self, value: Any) -> Any:
        if not callable(value) or isinstance(value, torch.Tensor):
            return value
        is_instance = isinstance(value, nn.Module)
        api, given = unwrap(type(value) if is_instance else value)
        if api is None or api.is_module != is_instance:
            raise CaseError(
                f"{value!r} is no function or module of torch.nn, so C++ has no twin of it."
            )
        inner = Adapter(api)
        binder = inner.pairing.binders[0]
        options = _options_of(value, binder) if is_instance else given.kwargs
        options = {name: inner._nested(option) for name, option in options.items()}
        step = Step(kwargs=options, cpp_values=binder.cpp_values(options, None))
        self.helpers |= {inner.entry: None, **inner.helpers}
        parameters = tuple(p.name for p in inner.pairing.cpp.methods[""].values)
        return Nested(api.target, is_instance, step, inner.entry, parameters)

    def _bind(self, binder: Binder, call: Call) -> Step:
        args = tuple(map(self._nested, call.args))
        kwargs = {name: self._nested(value) for name, value in call.kwargs.items()}
        try:
            return binder.bind(args, kwargs)
        except TypeError as error:
            raise BadSignature(f"{self.api.python_name} cannot be called so: {error}.") from error

    def trial(
        self, construction: Call | None, calls: Sequence[Call], modes: Sequence[Mode], seed: int
    ) -> Trial | Inexpressible:
        pairing, built, steps = self.pairing, None, []
        try:
            bound = [self._bind(pairing.call, call) for call in calls]
            first_input = next(
                (value for s in bound for value in s.named_arguments().values()), None
            )
            options: dict[str, Any] = {}
            option_names = pairing.binders[0].python.parameters
            if pairing.constructor:
                built = self._bind(pairing.constructor, construction or Call())
                options = built.named_arguments()
                built = replace(
                    built, cpp_values=pairing.constructor.cpp_values(options, first_input)
                )
            for step in bound:
                given = step.named_arguments()
                paired = replace(
                    step,
                    cpp_values=pairing.call.cpp_values(given, first_input),
                    cpp_method=pairing.method(options | given),
                    differentiate=differentiable_in(given),
                )
                # PoissonNLLLoss calls both an option and its input `log_input`.
                names = [
                    f"{n}_argument" if built and n in option_names else n for n in step.arg_names
                ]
                steps.append(replace(paired, arg_names=tuple(names)))
        except AbsentInCpp as absent:
            return Inexpressible(str(absent))
        ordered = tuple(replace(step, mode=mode) for mode in modes for step in steps)
        return Trial(self.api.target, ordered, torch.get_default_dtype(), built, seed=seed)

    def case(self, trials: Callable[[], Iterable[Trial | Inexpressible]], checks: Checks) -> Case:
        """Any trial with nested options must have been made by now, so that they are built."""
        has_own_tolerance = checks.rtol is not None or checks.atol is not None
        checks = replace(
            checks,
            initial_weights=True,
            forgive_rounding=not has_own_tolerance,
            fuses_dropout=bool(re.fullmatch(spelling.FUSED_DROPOUT, self.api.name)),
        )
        return Case(
            self.entry,
            trials,
            self._spell,
            checks,
            helpers=tuple(self.helpers),
            defaults=self.pairing.defaults,
            options=self.pairing.shared_options,
            missing_options=self.pairing.missing_options,
            as_cpp_returns=spelling.RESULTS.get(self.api.name),
        )

    def _spell(self, trial: Trial, step: Step | None, show: Show) -> tuple[str, str]:
        cpp = self.pairing.cpp
        parts = [part for part in (trial.construction, step) if part]
        python_text = self.api.python_name + "".join(spell_arguments(part, show) for part in parts)

        def literal(value: Any) -> str:
            if isinstance(value, tuple | list):
                return f"{{{', '.join(map(literal, value))}}}"
            if isinstance(value, str):
                return f'"{value}"'
            return (
                "{}"
                if value is None
                else show(value).lower()
                if isinstance(value, bool)
                else show(value)
            )

        def options(given: Step) -> str:
            if not cpp.options:
                return ""
            values, fields = given.cpp_values, cpp.options.fields
            setters = [
                f".{name}({_enumerator(values[name], fields[name]) or literal(values[name])})"
                for name in fields
                if name in values and name not in cpp.options.required
            ]
            required = ", ".join(literal(values[name]) for name in cpp.options.required)
            return f"{cpp.options.type}({required}){''.join(setters)}"

        cpp_text = f"{cpp.label}({options(trial.construction)})" if trial.construction else ""
        if step:
            method = cpp.methods[step.cpp_method]
            arguments = [
                options(step)
                if p.is_options
                else literal(step.cpp_values[p.name])
                if p.name in step.cpp_values
                else str(p.default)
                for p in method.parameters
            ]
            cpp_text += f"{'->' if cpp.is_module else 'F::'}{method.name}({', '.join(arguments)})"
        return python_text, cpp_text


def _enumerator(value: Any, cpp_type: str) -> str | None:
    names = re.findall(r"\bk[A-Z]\w*", cpp_type) if isinstance(value, str) else []
    return next((f"torch::{n}" for n in names if n[1:].lower() == value.replace("-", "")), None)


def user_case(
    python: Any, calls: Sequence[Call], modes: Sequence[Mode] | None, checks: Checks, seed: int
) -> Case:
    """`modes` is None for a function."""
    api, given = unwrap(python)
    is_module = modes is not None
    if api is None or api.is_module != is_module:
        example = "nn.Conv2d, 3, 4, 2" if is_module else "F.softmax, dim=1"
        kind = "a module class of torch.nn" if is_module else "a function of torch.nn.functional"
        raise CaseError(
            f"Without `cpp`, `python` must be {kind}, or a partial of one, as in "
            f"partial({example}). For code of your own, give `cpp`."
        )
    adapter = Adapter(api)
    if modes is None:
        whole = [Call((*given.args, *c.args), {**given.kwargs, **c.kwargs}) for c in calls]
        trials = [adapter.trial(None, [call], ["eval"], seed + n) for n, call in enumerate(whole)]
    else:
        trials = [_module_trial(adapter, given, calls, modes, seed)]
    return adapter.case(lambda: trials, checks)


def _module_trial(
    adapter: Adapter, given: Call, calls: Sequence[Call], modes: Sequence[Mode], seed: int
) -> Trial | Inexpressible:
    # C++ modules have no such options: they take the default dtype, and the run names the device.
    kwargs = {
        name: value for name, value in given.kwargs.items() if name not in ("dtype", "device")
    }
    trial = adapter.trial(Call(given.args, kwargs), calls, modes, seed)
    if isinstance(trial, Trial) and given.kwargs.get("dtype"):
        return replace(trial, default_dtype=given.kwargs["dtype"])
    return trial
