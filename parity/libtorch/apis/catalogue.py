"""Every API that gets a row in the tracker, by its label."""

from __future__ import annotations

import difflib
import inspect
from collections.abc import Callable, Iterator
from functools import cache, partial
from importlib import import_module
from pkgutil import resolve_name
from typing import Any, NoReturn

import torch
from torch import nn
from torch.utils import data

from parity.core.model.errors import AbsentInCpp, CaseError
from parity.libtorch.apis.checkable import Checkable
from parity.libtorch.surface.python_api import public_apis

_CPP_NAMES = {"ReduceLROnPlateau": "ReduceLROnPlateauScheduler"}
_CONTAINERS = (
    nn.Sequential,
    nn.ModuleList,
    nn.ModuleDict,
    nn.ParameterList,
    nn.ParameterDict,
    nn.Module,
)
_USES = {
    "torch::data::DataLoader": "data.loaders:Loaders",
    "torch::tensor": "tensors.making:Making",
    "torch::indexing": "tensors.indexing:Indexing",
    "torch::NoGradGuard": "tensors.gradients:GradModes",
    "torch::Tensor::register_hook": "tensors.gradients:Hooks",
    "torch::autocast": "tensors.gradients:Autocast",
    "torch::sparse": "tensors.gradients:SparseGradients",
    "torch::save": "tensors.files:Save",
    "torch::load": "tensors.files:Load",
    "torch::pickle_save": "tensors.files:PickleSave",
    "torch::pickle_load": "tensors.files:PickleLoad",
}


def _made(module: str, name: str, *arguments: Any) -> Checkable:
    """Imports late, because a run of the dicts alone collects these and loads none."""
    made: Checkable = getattr(import_module(f"parity.libtorch.{module}"), name)(*arguments)
    return made


def _use(label: str) -> Checkable:
    return _made("apis.use", "Use", label, resolve_name(f"parity.libtorch.apis.{_USES[label]}"))


def _absent(label: str) -> NoReturn:
    raise AbsentInCpp(f"C++ has no {label}")


def _subclasses(module: Any, base: type) -> Iterator[type]:
    for kind in (getattr(module, name) for name in module.__all__):
        if inspect.isclass(kind) and issubclass(kind, base) and kind is not base:
            yield kind


@cache
def catalogue() -> dict[str, Callable[[], Checkable]]:
    """Returns a loader for each API, which raises AbsentInCpp if C++ has no such API."""
    from parity.libtorch.apis.data.samplers import TWINS

    found: dict[str, Callable[[], Checkable]] = {
        label: partial(_made, "apis.nn.adapter", "Adapter", api)
        for label, api in public_apis().items()
    }

    def add(label: str, module: str, name: str, kind: Any) -> None:
        found[label] = partial(_made, f"apis.{module}", name, label, kind)

    for container in _CONTAINERS:
        add(f"torch::nn::{container.__name__}", "nn.containers", "Container", container)
    for kind in _subclasses(torch.optim, torch.optim.Optimizer):
        add(optim_label(kind), "optim.optimizers", "Optimizer", kind)
    for kind in _subclasses(torch.optim.lr_scheduler, torch.optim.lr_scheduler.LRScheduler):
        add(optim_label(kind), "optim.schedulers", "Scheduler", kind)
    for kind in _subclasses(data.sampler, data.Sampler):
        label = f"torch::data::samplers::{kind.__name__}"
        found[label] = partial(_absent, label)
    for name, twin in TWINS.items():
        add(f"torch::data::samplers::{name}", "data.samplers", "Sampler", twin)
    return found | {label: partial(_use, label) for label in _USES}


def optim_label(kind: type) -> str:
    return f"torch::optim::{_CPP_NAMES.get(kind.__name__, kind.__name__)}"


def python_name_of(label: str) -> str:
    name = label.rpartition("::")[2]
    return next((python for python, cpp in _CPP_NAMES.items() if cpp == name), name)


def find_checkable(label: str) -> Checkable:
    if label not in catalogue():
        near = [name for name in catalogue() if name.endswith(f"::{label}")]
        near += difflib.get_close_matches(label, catalogue(), 1)
        close = f" Is it {near[0]}?" if near else ""
        raise CaseError(f"{label!r} is no API of the tracker.{close}")
    return catalogue()[label]()


def test_name(label: str) -> str:
    name = label.rpartition("::")[2]
    if label.startswith("F::"):
        return f"test_torch_nn_functional_{name}"
    if label == f"torch::nn::{name}":
        return f"test_torch_nn_module_{name}"
    return f"test_{label.replace('::', '_')}"
