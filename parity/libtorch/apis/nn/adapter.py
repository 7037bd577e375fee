"""Cases for a torch.nn API, which run on its generated adapter."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial, wraps
from typing import Any

import torch
from torch import nn
from torch.nn.utils.rnn import PackedSequence

from parity.core.model.calls import Call, Sample, spell_arguments
from parity.core.model.case import Case, Checks, Inexpressible, Mode, Nested, Show, Step, Trial
from parity.core.model.errors import AbsentInCpp, CaseError
from parity.core.values.placement import on_cpu
from parity.core.values.tensors import differentiable_in
from parity.libtorch.apis.checkable import BadSignature, Checkable, bind
from parity.libtorch.apis.nn import module_methods
from parity.libtorch.apis.scripted import driver_step
from parity.libtorch.codegen.adapters import adapter_entry
from parity.libtorch.surface import spelling
from parity.libtorch.surface.api import CppApi
from parity.libtorch.surface.headers import frontend
from parity.libtorch.surface.instances import options_of_instance
from parity.libtorch.surface.pairing import ApiPairing, Binder
from parity.libtorch.surface.python_api import PythonApi, find_api

_TAKES_OBJECTS = re.compile(r"function<|AnyModule|Layer$")
# Though they have weights, since those are copied as part of the module that holds them.
_BUILT_AGAIN = (
    nn.TransformerEncoderLayer,
    nn.TransformerDecoderLayer,
    nn.TransformerEncoder,
    nn.TransformerDecoder,
    nn.LayerNorm,
)


def unwrap(python: Any) -> tuple[PythonApi | None, Call]:
    """Returns the torch.nn API that `python` is, and the arguments that a `partial` gives it."""
    if isinstance(python, partial):
        return find_api(python.func), Call(python.args, python.keywords)
    return find_api(python), Call()


def options_of(module: nn.Module) -> dict[str, Any]:
    """Reads the options of a module that is passed as an option, which each side builds again."""
    api = find_api(type(module))
    if not api or (module.state_dict() and not isinstance(module, _BUILT_AGAIN)):
        raise CaseError(f"An instance of {type(module).__name__} cannot be passed as an option.")
    return options_of_instance(module, api)


def _on_gradients(function: Callable[..., Any]) -> Callable[..., Any]:
    """Wraps a function so that each tensor stands for a parameter with that gradient.

    None stands for a parameter without one.
    """

    @wraps(function)
    def on_gradients(parameters: Sequence[torch.Tensor | None], *args: Any, **kwargs: Any) -> Any:
        holders = [torch.zeros(1) if g is None else torch.zeros_like(g) for g in parameters]
        for holder, gradient in zip(holders, parameters, strict=True):
            holder.grad = gradient
        return function(holders, *args, **kwargs)

    return on_gradients


class Adapter(Checkable):
    def __init__(self, api: PythonApi) -> None:
        self.api, self.label = api, api.label
        cpp = frontend().api(
            api.name, api.is_module, api.namespace, api.methods if api.is_module else ()
        )
        self._target = (
            _on_gradients(api.target) if api.name in spelling.TAKES_GRADIENTS else api.target
        )
        self.pairing = ApiPairing.of(api, cpp)
        self.entry = adapter_entry(cpp)
        self.helpers = {module_methods.common_entry(): None} if api.is_module else {}
        self._is_differentiable = not re.fullmatch(spelling.NOT_DIFFERENTIABLE, api.label)

    @property
    def takes_objects(self) -> bool:
        types = (text for binder in self.pairing.binders for text in binder.cpp_types.values())
        return any(map(_TAKES_OBJECTS.search, types))

    def nested(self, value: Any) -> Any:
        """Converts a function or module that is given as an option, and adds its helpers."""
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
        options = options_of(value) if is_instance else given.kwargs
        options = {name: inner.nested(option) for name, option in options.items()}
        step = Step(kwargs=options, cpp_values=binder.cpp_values(options, None))
        self.helpers |= {inner.entry: None, **inner.helpers}
        parameters = tuple(p.name for p in inner.pairing.cpp.methods[""].values)
        return Nested(api.target, is_instance, step, inner.entry, parameters)

    def _bind(self, binder: Binder, call: Call) -> Step:
        args = tuple(map(self.nested, call.args))
        kwargs = {name: self.nested(value) for name, value in call.kwargs.items()}
        step = bind(binder.python, self.api.python_name, Call(args, kwargs))
        for name, value in step.named_arguments().items():
            if name in spelling.ON_THE_CPU and isinstance(value, torch.Tensor):
                step = step.with_argument(name, on_cpu(value))
            elif isinstance(value, PackedSequence):
                step = step.with_argument(name, value._replace(batch_sizes=on_cpu(value[1])))
        return step

    @property
    def usual_modes(self) -> tuple[Mode, ...]:
        if not self.api.is_module:
            return ("eval",)
        # Running statistics show their rule only from the second update on.
        has_statistics = "momentum" in self.pairing.defaults
        return ("eval", "train", "train", "eval") if has_statistics else ("train", "eval")

    def _options_step(self, call: Call) -> Step:
        switches = self.pairing.switches
        if call.args or not call.kwargs or not call.kwargs.keys() <= switches.keys():
            names = ", ".join(switches) or "none"
            raise BadSignature(f"`set_options` of {self.label} takes these keywords: {names}.")
        values = {switches[name]: value for name, value in call.kwargs.items()}
        return Step((), call.kwargs, (), values, "set_options", "as_built", method="set_options")

    def _method_step(self, method: str, call: Call) -> Step:
        if method in module_methods.COMMON:
            step = driver_step(module_methods.COMMON[method], method, call)
            driver = module_methods.common_entry().symbol
            return replace(step, cpp_values={**step.cpp_values, "driver": driver})
        if method == "set_options":
            return self._options_step(call)
        if not (binder := self.pairing.binder_of(method)):
            raise BadSignature(f"{self.label} has no call `{method}` on both sides.")
        step = self._bind(binder, call)
        given = step.named_arguments()
        wanted = () if method == "from_pretrained" else differentiable_in(given)
        values = binder.cpp_values(given, None)
        return replace(
            step,
            cpp_values=values,
            cpp_method=method,
            method=method,
            mode="as_built",
            differentiate=wanted,
        )

    def _scripted(
        self, construction: Call, script: Sequence[tuple[str, Call]], seed: int
    ) -> Trial | Inexpressible:
        forwards = [call for method, call in script if method == "forward"]
        trial = self.trial(construction, forwards, ["as_built"], seed)
        if isinstance(trial, Inexpressible):
            return trial
        calls = iter(trial.steps)
        try:
            steps = [next(calls) if m == "forward" else self._method_step(m, c) for m, c in script]
        except AbsentInCpp as absent:
            return Inexpressible(str(absent))
        return replace(trial, steps=tuple(steps), is_script=True)

    def trial_of(
        self, sample: Sample, seed: int, more: Sequence[Call] = ()
    ) -> Trial | Inexpressible:
        calls, modes = [*filter(None, [sample.call]), *more], sample.modes or self.usual_modes
        if not self.api.is_module:
            return self.trial(None, calls, modes, seed)
        # C++ modules have no such options: they take the default dtype and the run's device.
        given = sample.construction or Call()
        built = Call(
            given.args, {k: v for k, v in given.kwargs.items() if k not in ("dtype", "device")}
        )
        if sample.script:
            trial = self._scripted(
                built, [*sample.script, *(("forward", call) for call in calls)], seed
            )
        else:
            trial = self.trial(built, calls, modes, seed)
        if isinstance(trial, Trial) and given.kwargs.get("dtype"):
            return replace(trial, default_dtype=given.kwargs["dtype"])
        return trial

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
                spelling.require_one_rank(self.api.name, options, first_input, step.args[:1])
                paired = replace(
                    step,
                    cpp_values=pairing.call.cpp_values(given, first_input),
                    cpp_method=pairing.method(options | given),
                    differentiate=differentiable_in(given) if self._is_differentiable else (),
                )
                # PoissonNLLLoss calls both an option and its input `log_input`.
                names = [
                    f"{n}_argument" if built and n in option_names else n for n in step.arg_names
                ]
                steps.append(replace(paired, arg_names=tuple(names)))
        except AbsentInCpp as absent:
            return Inexpressible(str(absent))
        ordered = tuple(replace(step, mode=mode) for mode in modes for step in steps)
        return Trial(self._target, ordered, torch.get_default_dtype(), built, seed=seed)

    def case(self, trials: Callable[[], Iterable[Trial | Inexpressible]], checks: Checks) -> Case:
        checks = replace(
            checks,
            initial_weights=True,
            is_repeatable=True,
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
            methods=module_methods.METHODS,
        )

    def _spell(self, trial: Trial, step: Step | None, show: Show) -> tuple[str, str]:
        cpp = self.pairing.cpp
        parts = [*filter(None, [trial.construction]), *trial.steps_to(step)]
        python_text = self.api.python_name
        for part in parts:
            if part.method:
                python_text += f".{part.method}"
            python_text += spell_arguments(part, show)
        if trial.is_script:
            return python_text, f"the same on {cpp.label}"
        return python_text, _spell_cpp(cpp, trial.construction, step, show)


def _spell_cpp(cpp: CppApi, construction: Step | None, step: Step | None, show: Show) -> str:
    def literal(value: Any) -> str:
        if isinstance(value, tuple | list):
            return f"{{{', '.join(map(literal, value))}}}"
        if isinstance(value, str):
            return f'"{value}"'
        if isinstance(value, bool):
            return show(value).lower()
        return "{}" if value is None else show(value)

    def options(given: Step) -> str:
        if not cpp.options:
            return ""
        values, fields = given.cpp_values, cpp.options.fields
        setters = [
            f".{name}({enumerator(values[name], fields[name]) or literal(values[name])})"
            for name in fields
            if name in values and name not in cpp.options.required
        ]
        required = ", ".join(literal(values[name]) for name in cpp.options.required)
        return f"{cpp.options.type}({required}){''.join(setters)}"

    made = f"{cpp.label}({options(construction)})" if construction else ""
    if not step:
        return made
    method, arguments = cpp.methods[step.cpp_method], []
    for parameter in method.parameters:
        if parameter.is_options:
            arguments.append(options(step))
        elif parameter.name in step.cpp_values:
            arguments.append(literal(step.cpp_values[parameter.name]))
        else:
            arguments.append(str(parameter.default))
    prefix = "->" if cpp.is_module else cpp.label.removesuffix(cpp.name)
    return f"{made}{prefix}{method.name}({', '.join(arguments)})"


def enumerator(value: Any, cpp_type: str) -> str | None:
    names = re.findall(r"\bk[A-Z]\w*", cpp_type) if isinstance(value, str) else []
    return next((f"torch::{n}" for n in names if n[1:].lower() == re.sub("[-_]", "", value)), None)


def user_case(
    python: Any, calls: Sequence[Call], modes: Sequence[Mode] | None, checks: Checks, seed: int
) -> Case:
    """Makes the case of a user who names a torch.nn API. `modes` is None for a function."""
    api, given = unwrap(python)
    is_module = modes is not None
    if api is None or api.is_module != is_module:
        example = "nn.Conv2d, 3, 4, 2" if is_module else "F.softmax, dim=1"
        kind = "a module class of torch.nn" if is_module else "a function of torch.nn"
        raise CaseError(
            f"Without `cpp`, `python` must be {kind}, or a partial of one, as in "
            f"partial({example}). For code of your own, give `cpp`."
        )
    adapter = Adapter(api)
    if modes is None:
        whole = [Call((*given.args, *c.args), {**given.kwargs, **c.kwargs}) for c in calls]
        trials = [adapter.trial(None, [call], ["eval"], seed + n) for n, call in enumerate(whole)]
    else:
        trials = [adapter.trial_of(Sample(None, given, modes=tuple(modes)), seed, calls)]
    return adapter.case(lambda: trials, checks)
