"""Each kind of driver is sent a method that it lacks, while Python makes a valid call."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import torch

from parity.core.model.calls import Sample, as_script, call
from parity.core.model.case import Checks
from parity.core.model.declarations import Declaration, Declarations
from parity.libtorch.apis.catalogue import find_checkable


def script(make, *calls):
    return Sample(None, make, as_script(calls))


x = torch.ones(1)
CASES = {
    "optimizer": ("torch::optim::SGD", script(call([x]), "save"), "unknown"),
    "scheduler": ("torch::optim::StepLR", script(call([1.0], 2), ("set_lr", 0.5)), "unknown"),
    "sampler": (
        "torch::data::samplers::SequentialSampler",
        script(call(2), "properties"),
        "unknown",
    ),
    "container": ("torch::nn::ModuleList", script(call(), "save"), "unknown"),
    "of_another_container": ("torch::nn::ModuleList", script(call(), "save"), "clear"),
    "common_to_modules": ("torch::nn::ReLU", script(call(), "freeze"), "unknown"),
    "module": ("torch::nn::ReLU", script(call(), ("forward", x)), "unknown"),
    "function": ("F::relu", Sample(call(x)), "unknown"),
}


def load(label, sample, method):
    api = find_checkable(label)
    trial = api.trial_of(sample, 0)
    steps = tuple(replace(step, cpp_method=method) for step in trial.steps)
    return api.case(lambda: [replace(trial, steps=steps)], Checks())


suite = Declarations(
    Declaration(name, case[0], Path(__file__), 1, partial(load, *case))
    for name, case in CASES.items()
)
