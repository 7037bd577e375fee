"""Optimizers, step by step on a fixed loss. cpp/include/parity/optimizers.h is the twin."""

from __future__ import annotations

import copy
import inspect
import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import torch

from parity.apis.checkable import bind
from parity.apis.scripted import Scripted, methods_of, some
from parity.codegen.scripts import optimizer_entry
from parity.model.calls import Call, Choose, Sample, call
from parity.model.case import Step
from parity.model.errors import AbsentInCpp
from parity.surface.headers import frontend
from parity.surface.pairing import Binder
from parity.surface.python_api import PythonApi
from parity.values.tensors import tensors_in

_SCRATCH = {"al"}  # LBFGS keeps a buffer among its state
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


def _flat(value: Any, like: torch.Tensor) -> torch.Tensor:
    if isinstance(value, list) or value is None:
        return torch.cat([like.new_empty(0), *(_flat(item, like) for item in value or ())])
    tensor = value.to_dense() if isinstance(value, torch.Tensor) else like.new_tensor(value)
    return tensor.detach().flatten().to(like)


def _settled(tensor: torch.Tensor) -> torch.Tensor:
    """Whether a diverged run gives an infinity or NaN depends on the order of operations."""
    return tensor.detach().where(tensor.isfinite(), math.nan)


class Training:
    def __init__(
        self, kind: Any, fields: list[str], params: Any, *args: Any, **options: Any
    ) -> None:
        self._parameters: dict[int, torch.Tensor] = {}
        self._fields = fields
        self._checkpoint: dict[str, Any] | None = None
        self._make = lambda groups: kind(groups, *args, **options)
        self._optimizer = self._make(
            [self._own(group) for group in groups_of(params)] if params else []
        )

    def _own(self, group: Mapping[str, Any]) -> dict[str, Any]:
        self._parameters |= {id(tensor): tensor.requires_grad_() for tensor in group["params"]}
        return dict(group)

    def _evaluate(self, unused: int, sparse: bool, views: bool) -> torch.Tensor:
        self._optimizer.zero_grad()
        loss = torch.zeros((), dtype=torch.float64)
        for index, parameter in enumerate(self._parameters.values()):
            if index != unused:
                loss = loss + ((parameter - 0.5).abs().square() + 1).sqrt().sum() * (index + 1.0)
        if loss.requires_grad:
            loss.backward()
        for parameter in self._parameters.values():
            if sparse and parameter.grad is not None:
                parameter.grad = parameter.grad.to_sparse(1)
            elif views and parameter.grad is not None:
                parameter.grad = parameter.grad.view_as(parameter)
        return loss.detach()

    def _state_of(self, parameter: torch.Tensor) -> dict[str, torch.Tensor]:
        state = self._optimizer.state.get(parameter, {})
        vectors = {name: _flat(state[name], parameter.detach()) for name in state.keys() - _SCRATCH}
        # One side starts with zeros where the other starts with nothing.
        return {name: _settled(vector) for name, vector in sorted(vectors.items()) if vector.any()}

    def step(
        self,
        count: int = 1,
        closure: bool = False,
        unused: int = -1,
        sparse: bool = False,
        views: bool = False,
    ) -> list[dict[str, Any]]:
        """The parameter numbered `unused` gets no gradient. The others' may be views."""
        evaluate, steps = partial(self._evaluate, unused, sparse, views), []
        for _ in range(count):
            if not closure:
                evaluate()
            loss = self._optimizer.step(evaluate if closure else None)
            loss = None if loss is None else _settled(loss)
            parameters = self._parameters.values()
            values = list(map(_settled, parameters))
            steps.append(
                {"parameters": values, "state": list(map(self._state_of, parameters)), "loss": loss}
            )
        return steps

    def unnoticed_step(self) -> list[bool]:
        """For each parameter, whether a step changes it without autograd's knowledge."""
        before = [(p, p.detach().clone(), p._version) for p in self._parameters.values()]
        self.step(closure=True)
        return [
            p._version == version and bool((p - old).abs().gt(0).any())
            for p, old, version in before
        ]

    def zero_grad(self, set_to_none: bool = True) -> list[torch.Tensor | None]:
        self._optimizer.zero_grad(set_to_none)
        return [parameter.grad for parameter in self._parameters.values()]

    def add_param_group(self, group: Mapping[str, Any]) -> None:
        self._optimizer.add_param_group(self._own(group))

    def set_lr(self, lr: float) -> None:
        self._optimizer.param_groups[-1]["lr"] = lr

    def save(self) -> None:
        self._checkpoint = copy.deepcopy(self._optimizer.state_dict())

    def load(self) -> None:
        """Into the same optimizer."""
        if self._checkpoint is None:
            raise RuntimeError("nothing was saved")
        self._optimizer.load_state_dict(copy.deepcopy(self._checkpoint))

    def reload(self, dtype: torch.dtype | None = None) -> bool | None:
        """Saves it, and loads it into a new optimizer with the same parameters and defaults.

        With a dtype they are converted first, and it tells whether their state has followed.
        """
        saved = copy.deepcopy(self._optimizer.state_dict())
        for parameter in self._parameters.values() if dtype else ():
            parameter.data, parameter.grad = parameter.data.to(dtype), None
        self._optimizer = self._make(
            [{"params": g["params"]} for g in self._optimizer.param_groups]
        )
        self._optimizer.load_state_dict(saved)
        held = tensors_in(list(self._optimizer.state.values()))
        return all(t.dtype == dtype for t in held if t.dim() and t.any()) if dtype else None

    def options(self) -> list[dict[str, Any]]:
        return [
            {name: group[name] for name in self._fields} for group in self._optimizer.param_groups
        ]


def groups_of(params: Any) -> list[Mapping[str, Any]]:
    return params if params and isinstance(params[0], Mapping) else [{"params": params}]


def _parameter(number: int, dtype: torch.dtype = torch.float64) -> torch.Tensor:
    shape = [(3,), (2, 2), (1,)][number % 3]
    return torch.randn(shape, dtype=dtype, generator=torch.Generator().manual_seed(number))


class Optimizer(Scripted):
    methods = methods_of(
        Training, "step unnoticed_step zero_grad add_param_group set_lr save load reload options"
    )

    def __init__(self, label: str, kind: type) -> None:
        self.label, self._kind = label, kind
        self.options, self.state = frontend().optimizer(kind.__name__)
        self.entry = optimizer_entry(
            kind.__name__, self.options, [n for n in self.state if n not in _SCRATCH]
        )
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
        return options | (
            {"momentum": 0.9} if options.get("nesterov") and choose([1, 1, 0]) else {}
        )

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
            changes *= 3 if self._needs_closure else 1  # LBFGS takes no second group
            changes += [("add_param_group", call(group))]
            script += [choose(changes), step()]
        if choose([False] * 4 + [True]):
            script.insert(choose(range(len(script))), ("save", Call()))
            script += [("load", Call()), step()]
        # Steps in float32 would show only rounding, so the conversion comes last.
        converted = [("reload", call(torch.float32))] * (dtype == torch.float64)
        script += choose([*[[]] * 6, converted, [("unnoticed_step", Call())]])
        return Sample(None, call(params, **self._drawn_options(choose)), tuple(script))

    def samples(self, seed: int) -> Iterator[Sample]:
        from parity.apis.upstream_samples import optimizer_options

        count = 3 if self._needs_closure else _MANY_STEPS
        script = ("options", Call()), ("step", call(count, closure=self._needs_closure))
        for options in optimizer_options(self._kind):
            yield Sample(None, call([_parameter(0), _parameter(1)], **options), script)
        yield from super().samples(seed)
