"""The curves of torch::optim's schedulers. cpp/include/parity/optimizers.h is the twin."""

from __future__ import annotations

import inspect
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any

import torch

from parity.apis.checkable import bind
from parity.apis.scripted import Scripted, methods_of, some
from parity.codegen.scripts import scheduler_entry
from parity.model.calls import Call, Choose, Sample, call
from parity.model.case import Checks, Step
from parity.surface.api import Signature
from parity.surface.headers import frontend
from parity.surface.pairing import Binder
from parity.surface.python_api import PythonApi

_POOLS: dict[str, list[Any]] = {
    "step_size": [*[2, 1, 3, 5] * 8, 0],
    "gamma": [0.5, 0.9, 1.0, 2.0, 0.0, -0.5, math.inf],
    "mode": ["max", "min"],
    "factor": [0.5, 0.25, 0.9, 0.0, -0.5, 1.0, 1 - 1e-8],
    "patience": [0, 1, 2, -1],
    "threshold": [0.25, 0.0, 1e-9, 1.0, 2.0, -0.25],
    "threshold_mode": ["abs", "rel"],
    "cooldown": [1, 3, 0, -1],
    "min_lr": [0.0625, 0, 2.0, [0.125], [0.125, 0.0], []],
    "eps": [0.0, 0.25, 1e-3],
}
_ALWAYS_SET = ("step_size", "patience", "mode", "threshold_mode")
_PLAIN = ("step_size", "gamma", "patience", "factor")
_METRICS = [1.0, 2.0, 0.5, 1.125, 0.0, -1.0, -8.0, 1e40, math.inf, math.nan]
_SLOPES = [0.0, 0.5, -0.5, 0.03125, -0.03125, 1e-8, -1e-8]


class Schedule:
    def __init__(self, kind: Any, lrs: Sequence[float], *args: Any, **options: Any) -> None:
        self._optimizer = torch.optim.SGD([{"params": [torch.zeros(1)], "lr": lr} for lr in lrs])
        self._scheduler = kind(self._optimizer, *args, **options)
        self._takes_metric = "metrics" in inspect.signature(self._scheduler.step).parameters

    def step(self, metrics: Sequence[float]) -> list[list[float]]:
        """The rates after each metric. A scheduler that reads none steps once for each."""
        curve = []
        for metric in metrics:
            self._scheduler.step(*[metric] * self._takes_metric)
            curve.append([group["lr"] for group in self._optimizer.param_groups])
        return curve

    def rates_reached(self, metrics: Sequence[float], count: int = 3) -> dict[str, Any]:
        """The first changes of the curve and the steps between them, whenever they begin."""
        curve = [[group["lr"] for group in self._optimizer.param_groups], *self.step(metrics)]
        changes = [step for step in range(1, len(curve)) if curve[step] != curve[step - 1]][:count]
        return {
            "rates": [curve[step] for step in changes],
            "intervals": [later - earlier for earlier, later in pairwise(changes)],
        }

    def set_lr(self, lr: float) -> None:
        self._optimizer.param_groups[-1]["lr"] = lr

    def add_param_group(self, lr: float) -> None:
        self._optimizer.add_param_group({"params": [torch.zeros(1)], "lr": lr})


class Scheduler(Scripted):
    methods = methods_of(Schedule, "step rates_reached set_lr add_param_group")
    # A rate may be far below any absolute tolerance, and C++ holds some factors as floats.
    checks = Checks(rtol=1e-5, atol=0)

    def __init__(self, label: str, kind: type) -> None:
        self.label, name = label, label.rpartition("::")[2]
        constructor, enums = frontend().scheduler(name)
        self.kind, self.constructor = kind, constructor
        self.entry = scheduler_entry(name, constructor, enums)
        self.driver = partial(Schedule, kind)
        optimizer, *options = inspect.signature(kind).parameters.values()
        self._signature = inspect.Signature([optimizer.replace(name="lrs"), *options])
        cpp = Signature(name, constructor.parameters[1:])
        self._binder = Binder(
            PythonApi(name, kind), inspect.Signature(options), cpp, None, by_position=False
        )
        self.defaults = self._binder.defaults
        self.missing_options = tuple(
            p.name for p in options if p.name not in self._binder.cpp_names
        )

    def construction(self, call: Call) -> Step:
        step = bind(self._signature, self.label, call)
        given = step.named_arguments()
        values = {**self._binder.cpp_values(given, None), "lrs": given["lrs"]}
        if isinstance(values.get("min_lr"), int | float):  # C++ takes one for each group
            values["min_lr"] = [values["min_lr"]] * len(given["lrs"])
        return replace(step, cpp_values=values)

    def samples(self, seed: int) -> Iterator[Sample]:
        plain = {name: _POOLS[name][0] for name in self._binder.cpp_names if name in _PLAIN}
        yield Sample(None, call([1.0], **plain), (("step", call([1] * 8)),))
        yield from super().samples(seed)

    def draw(self, choose: Choose) -> Sample:
        pools = {name: _POOLS[name] for name in self._binder.cpp_names if name in _POOLS}
        decisive = {name: choose(pools[name]) for name in _ALWAYS_SET if name in pools}
        options = decisive | some(choose, pools) | some(choose, pools)
        options.pop(choose([*[""] * 4, *_ALWAYS_SET[1:]]), None)

        def step() -> tuple[str, Call]:
            count, start, slope = choose([3, 6, 12]), choose(_METRICS), choose(_SLOPES)
            trend = [start + slope * epoch for epoch in range(count)]
            metrics = trend if choose([True, False]) else [choose(_METRICS) for _ in trend]
            if choose([True, False]):
                return "step", call(metrics)
            return "rates_reached", call(metrics[:1] * 48)

        change = choose([(), (), (("set_lr", call(0.75)),), (("add_param_group", call(0.75)),)])
        script = choose([(*change, step()), (step(), *change, ("step", call([1.0] * 6)))])
        return Sample(None, call(choose([[1.0], [1.0, 0.5], [1e-8]]), **options), script)
