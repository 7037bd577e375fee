"""A sample functional and a sample module, each with a twin that is wrong on purpose.

They use no torch.nn API, so a fault in libtorch does not look like a broken harness.
"""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import nn

from parity.build.codegen.template import entry
from parity.core.model.case import Case, Entry, Step, Trial
from parity.core.model.declarations import Declaration, Declarations
from parity.libtorch.codegen.dicts import function_entry


class SampleModule(nn.Module):
    seen: torch.Tensor

    def __init__(self) -> None:
        super().__init__()
        self.gain = nn.Parameter(torch.ones(3))
        self.register_buffer("seen", torch.zeros(3))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        if self.training:
            self.seen.add_(x.detach().mean(0))
        return (x * self.gain + self.seen).softmax(1)


def sample_functional(x: torch.Tensor) -> torch.Tensor:
    return x * x.sin()


def _declare(
    name: str, python: Callable[..., Any], cpp: Callable[[str], Entry], *planted: str
) -> Declaration:
    def load() -> Case:
        x = torch.randn(4, 3, dtype=torch.float32)
        step = Step((x,), arg_names=("x",), cpp_values={"x": x}, differentiate=(x,))
        trial = Trial(python, (step,), torch.float32)
        if python is SampleModule:
            trial = replace(trial, construction=Step(), steps=(replace(step, mode="train"), step))
        return Case(cpp(name), lambda: [trial], lambda *_: (f"{python.__name__}(x)", name))

    return Declaration(
        name, name, Path(__file__), 1, load, "self_check", planted=frozenset(planted)
    )


def self_checks() -> Declarations:
    def function(code: str) -> Callable[[str], Entry]:
        return lambda name: function_entry(name, {"x": "Tensor"}, code)

    def module(reduce: str, dim: str) -> Callable[[str], Entry]:
        return lambda name: entry("sample_module.cpp", name, reduce=reduce, dim=dim)

    return Declarations(
        [
            _declare("test_sample_functional", sample_functional, function("x * x.sin()")),
            _declare(
                "test_sample_functional_wrong_twin",
                sample_functional,
                function("x * x.tanh()"),
                "output",
                "input_grad",
            ),
            _declare("test_sample_module", SampleModule, module("mean", "1")),
            _declare(
                "test_sample_module_wrong_twin",
                SampleModule,
                module("sum", "0"),
                "output",
                "input_grad",
                "param_grad",
                "state",
            ),
        ]
    )
