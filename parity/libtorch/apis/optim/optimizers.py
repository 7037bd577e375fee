"""Optimizers, step by step on a fixed loss."""

from __future__ import annotations

import inspect
import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import torch

from parity.core.model.calls import Call, Choose, Sample, call
from parity.core.model.case import Step
from parity.core.model.errors import AbsentInCpp
from parity.libtorch.apis.checkable import bind
from parity.libtorch.apis.driver import Definitions, calls_of
from parity.libtorch.apis.optim.observer import SCRATCH
from parity.libtorch.apis.optim.optimizer_calls import Training, groups_of
from parity.libtorch.apis.scripted import Scripted, some
from parity.libtorch.codegen.scripts import optimizer_members
from parity.libtorch.surface.headers import frontend
from parity.libtorch.surface.pairing import Binder
from parity.libtorch.surface.python_api import PythonApi

_MANY_STEPS = 25
_POOLS: dict[str, list[Any]] = {
    "bool": [True, False],
    "double": [0.1, 0.5, 0.9, 0.0, 1e-3, 0.3, 1.0, 0.01, 0.7, -0.1, 2.0, math.inf],
    "std::tuple<double, double>": [
        (0.5, 0.6),
        (0.0, 0.0),
        (0.8, 0.9),
        (0.9, 0.0),
        (1.0, 0.5),
        (0.5, -0.1),
    ],
    "int64_t": [1, 2, 3, 5, 8, 0, -1],
    "std::optional<int64_t>": [1, 2, 3, 6, None, 0],
    "std::optional<std::string>": ["strong_wolfe", "strong_wolfe", "strong_wolfe", None, "armijo"],
}


def _parameter(number: int, dtype: torch.dtype = torch.float64) -> torch.Tensor:
    shape = [(3,), (2, 2), (1,)][number % 3]
    return torch.randn(shape, dtype=dtype, generator=torch.Generator().manual_seed(number))


class Optimizer(Scripted):
    methods = calls_of(Training)

    def __init__(self, label: str, kind: type) -> None:
        self.label, self._kind = label, kind
        self.options, self.state = frontend().optimizer(kind.__name__)
        self.definitions = Definitions(Training, {"type": label})
        observed = [name for name in self.state if name not in SCRATCH]
        members = optimizer_members(label, self.options, observed)
        self.entry = self.definitions.entry(label, self.methods, members, base="OptimizerObserver")
        self.driver = partial(Training, kind, list(self.options.fields))
        self._signature = inspect.signature(kind)
        options = self._signature.replace(parameters=list(self._signature.parameters.values())[1:])
        self._binder = Binder(PythonApi(kind.__name__, kind), options, None, self.options)
        self.defaults = self._binder.defaults
        self.missing_options = tuple(n for n in options.parameters if n not in self.options.fields)
        self._needs_closure = "line_search_fn" in self.defaults

    def _cpp_group(self, group: Mapping[str, Any], built: Mapping[str, Any]) -> dict[str, Any]:
        if not (own := {name: value for name, value in group.items() if name != "params"}):
            return dict(group)
        # A group that names no rate has the optimizer's, where C++ cannot leave it out.
        required = {name: built[name] for name in self.options.required if name in built}
        return {"params": group["params"], "options": self._binder.cpp_values(required | own, None)}

    def construction(self, call: Call) -> Step:
        step = bind(self._signature, self.label, call)
        given = step.named_arguments()
        if any(isinstance(given.get(name), torch.Tensor) for name in self.defaults):
            raise AbsentInCpp("C++ takes no tensor as an option")
        groups = [self._cpp_group(group, given) for group in groups_of(given["params"])]
        return replace(step, cpp_values={**self._binder.cpp_values(given, None), "params": groups})

    def cpp_values(self, step: Step, construction: Step) -> Mapping[str, Any]:
        if step.method != "add_param_group":
            return step.cpp_values
        return {"group": self._cpp_group(step.cpp_values["group"], construction.named_arguments())}

    def _drawn_options(self, choose: Choose) -> dict[str, Any]:
        fields = self.options.fields
        pools = {name: [*_POOLS[kind], *[self.defaults[name]] * 3] for name, kind in fields.items()}
        pools["lr"].append(1e-8)  # as a decay it would only make terms cancel
        options = some(choose, pools)
        if options.get("nesterov") and choose([1, 1, 0]):
            options["momentum"] = 0.9
        return options

    def draw(self, choose: Choose) -> Sample:
        dtype = choose([*[torch.float64] * 7, torch.complex128])
        first, second, third = (_parameter(number, dtype) for number in range(3))
        layouts: list[Any] = [[first], [first, second], [first, second.t()], [first, first], []]
        grouped = [{"params": [first], **self._drawn_options(choose)}, {"params": [second]}]
        params = choose(
            [
                *layouts[:2] * (8 if self._needs_closure else 4),
                *layouts,
                grouped[:1],
                *[grouped] * (1 if self._needs_closure else 5),
                [grouped[0], {"params": [first]}],
            ]
        )

        def step() -> tuple[str, Call]:
            odd = choose(
                [*[{}] * 5, {"unused": 0}, {"unused": 1}, {"sparse": True}, {"views": True}]
            )
            closure = {"closure": True} if self._needs_closure or choose([0, 0, 1]) else {}
            return "step", call(choose([1, 2, 3]), **closure, **odd)

        script = [step()]
        for _ in range(choose([0, 1, 1, 2])):
            group = {
                "params": [choose([third.clone(), third.clone(), third.clone(), first])],
                **self._drawn_options(choose),
            }
            changes = [("set_lr", call(0.05)), ("reload", Call()), ("options", Call())]
            changes += [("zero_grad", call(choose([True, False])))]
            if self._needs_closure:  # LBFGS takes no second group, so that is drawn less often
                changes *= 3
            changes += [("add_param_group", call(group))]
            script += [choose(changes), step()]
        if choose([False] * 4 + [True]):
            script.insert(choose(range(len(script))), ("save", Call()))
            script += [("load", Call()), step()]
        # Steps in float32 would show only rounding, so the conversion comes last.
        converted = [("reload", call(torch.float32))] if dtype == torch.float64 else []
        script += choose([*[[]] * 6, converted, [("unnoticed_step", Call())]])
        return Sample(None, call(params, **self._drawn_options(choose)), tuple(script))

    def samples(self, seed: int) -> Iterator[Sample]:
        from parity.libtorch.apis.upstream_samples import optimizer_options

        count = 3 if self._needs_closure else _MANY_STEPS
        script = ("options", Call()), ("step", call(count, closure=self._needs_closure))
        for options in optimizer_options(self._kind):
            yield Sample(None, call([_parameter(0), _parameter(1)], **options), script)
        yield from super().samples(seed)
