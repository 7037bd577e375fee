"""The curves of torch::optim's schedulers."""

from __future__ import annotations

import inspect
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any, ClassVar

import torch

from parity.core.model.calls import Call, Choose, Sample, call
from parity.core.model.case import Checks, Step
from parity.libtorch.apis.checkable import bind
from parity.libtorch.apis.driver import Definitions, Driver, calls_of, helper, script_call
from parity.libtorch.apis.scripted import Scripted, some
from parity.libtorch.codegen.scripts import scheduler_members
from parity.libtorch.surface.api import Signature
from parity.libtorch.surface.headers import frontend
from parity.libtorch.surface.pairing import Binder
from parity.libtorch.surface.python_api import PythonApi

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


class Schedule(Driver):
    cpp_fields: ClassVar = {
        "optimizer": "torch::optim::SGD optimizer{std::vector<torch::optim::OptimizerParamGroup>(), 1};",
        "scheduler": "std::unique_ptr<$type> scheduler;",
    }

    def __init__(self, kind: Any, lrs: Sequence[float], *args: Any, **options: Any) -> None:
        self.optimizer = torch.optim.SGD([{"params": [torch.zeros(1)], "lr": lr} for lr in lrs])
        self.scheduler = kind(self.optimizer, *args, **options)

    @helper("""
        auto rates() {
          std::vector<double> found;
          for (auto& group : optimizer.param_groups()) found.push_back(group.options().get_lr());
          return found;
        }""")
    def rates(self) -> list[float]:
        return [group["lr"] for group in self.optimizer.param_groups]

    @script_call("""
        auto step(const std::vector<double>& metrics) {
          std::vector<std::vector<double>> curve;
          for ([[maybe_unused]] const double metric : metrics) {
            scheduler->step($metric);
            curve.push_back(rates());
          }
          return curve;
        }""")
    def step(self, metrics: Sequence[float]) -> list[list[float]]:
        """Returns the rates after each metric. A scheduler that reads none steps once for each."""
        curve = []
        for metric in metrics:
            if isinstance(self.scheduler, torch.optim.lr_scheduler.ReduceLROnPlateau):
                self.scheduler.step(metric)
            else:
                self.scheduler.step()
            curve.append(self.rates())
        return curve

    @script_call("""
        void rates_reached(const std::vector<double>& metrics, size_t count) {
          auto last = rates();
          std::vector<std::vector<double>> reached;
          std::vector<int64_t> intervals;
          int64_t waited = 0;
          for (const auto& now : step(metrics)) {
            ++waited;
            if (now == last || reached.size() == count) continue;
            if (!reached.empty()) intervals.push_back(waited);
            reached.push_back(last = now);
            waited = 0;
          }
          show("rates", reached);
          show("intervals", intervals);
        }""")
    def rates_reached(self, metrics: Sequence[float], count: int = 3) -> None:
        """Shows the first changes of the curve and the steps between them, whenever they begin."""
        curve = [self.rates(), *self.step(metrics)]
        changes = [n for n in range(1, len(curve)) if curve[n] != curve[n - 1]][:count]
        self.show("rates", [curve[n] for n in changes])
        self.show("intervals", [later - earlier for earlier, later in pairwise(changes)])

    @script_call("void set_lr(double lr) { optimizer.param_groups().back().options().set_lr(lr); }")
    def set_lr(self, lr: float) -> None:
        self.optimizer.param_groups[-1]["lr"] = lr

    @script_call("""
        void add_param_group(double lr) {
          optimizer.add_param_group({{torch::zeros({1})}});
          optimizer.param_groups().back().options().set_lr(lr);
        }""")
    def add_param_group(self, lr: float) -> None:
        self.optimizer.add_param_group({"params": [torch.zeros(1)], "lr": lr})


class Scheduler(Scripted):
    methods = calls_of(Schedule)
    # A rate may be far below any absolute tolerance, and C++ holds some factors as floats.
    checks = Checks(rtol=1e-5, atol=0)

    def __init__(self, label: str, kind: type) -> None:
        self.label, name = label, label.rpartition("::")[2]
        constructor, enums = frontend().scheduler(name)
        self.kind, self.constructor = kind, constructor
        metric = "metric" if kind is torch.optim.lr_scheduler.ReduceLROnPlateau else ""
        self.definitions = Definitions(Schedule, {"type": label, "metric": metric})
        members = scheduler_members(label, constructor, enums)
        self.entry = self.definitions.entry(label, self.methods, members)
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
