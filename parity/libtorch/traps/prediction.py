"""Says what libtorch would make of a call that Python accepts, from the headers and the entries."""

from __future__ import annotations

import inspect
import re
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from types import SimpleNamespace
from typing import Any

import torch
from torch import nn
from torch.nn.utils.parametrize import is_parametrized
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler

from parity.core.model.case import Step
from parity.core.model.errors import AbsentInCpp
from parity.core.model.result import Severity
from parity.core.values.tensors import tensors_in
from parity.libtorch.apis.catalogue import catalogue, optim_label
from parity.libtorch.apis.nn.adapter import Adapter
from parity.libtorch.apis.nn.variations import enumerators_in
from parity.libtorch.apis.scripted import Scripted
from parity.libtorch.known import KnownDifference, bundled_known
from parity.libtorch.surface.instances import options_of_instance
from parity.libtorch.surface.pairing import ApiPairing, Binder
from parity.libtorch.surface.python_api import PythonApi
from parity.libtorch.surface.spelling import NOT_OPTIONS
from parity.libtorch.traps.entries import operator_for
from parity.libtorch.traps.findings import Trap
from parity.libtorch.traps.watching import ApiCall, api_of

# They choose among Python's own kernels.
_ONLY_SPEED = {"foreach", "fused", "capturable", "enable_nested_tensor", "mask_check"}
_WRITE_OUT = "Write it from libtorch's operators."
_INSTEAD = {
    "batch_first": "Swap the first two dimensions of the inputs and the output.",
    "inplace": "Leave it out, and use the result.",
    "maximize": "Negate the loss.",
    "decoupled_weight_decay": "Use torch::optim::AdamW.",
    "is_causal": "Leave it out: the mask says the same.",
    "dim": "Give the dimension.",
}
_known = cache(bundled_known)


@cache
def _pairing(api: PythonApi) -> ApiPairing | None:
    try:
        return Adapter(api).pairing
    except AbsentInCpp:
        return None


def _missing_api(seen: ApiCall) -> Iterator[Trap]:
    api, operator = seen.api, operator_for(seen.api.name)
    if not (operator and inspect.isbuiltin(api.target)):  # or it is that very operator
        instead = f"Call torch::{operator}." if operator else _WRITE_OUT
        severity: Severity = "low" if operator else "medium"
        yield Trap(seen.layer, api.label, None, instead, severity, "C++ lacks it.")


def _missing_option(layer: str, api: str, name: str, value: Any) -> Trap:
    instead = _INSTEAD.get(re.sub(".*_is_", "is_", name))
    text = f"C++ has no {name}={'...' if torch.is_tensor(value) else repr(value)}."
    return Trap(layer, api, None, instead or _WRITE_OUT, "low" if instead else "medium", text)


def _inexpressible(binder: Binder, given: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    """Yields each option, with its value, that C++ has no way to express."""
    for name, value in {**binder.defaults, **given}.items():
        if name in _ONLY_SPEED or name in NOT_OPTIONS:
            continue
        if isinstance(value, nn.Module) and (api := api_of(value)) and (inner := _pairing(api)):
            yield from _inexpressible(inner.binders[0], options_of_instance(value, api))
            continue
        try:
            values = binder.cpp_values({name: value}, None)
        except AbsentInCpp:
            yield name, value
            continue
        if (cpp_name := binder.cpp_names.get(name, "")) in values:
            kind, words = binder.cpp_types[cpp_name], enumerators_in(binder.cpp_types[cpp_name])
            is_number = values[cpp_name] is None and kind in ("int64_t", "double")
            if is_number or (isinstance(value, str) and words and value not in words):
                yield name, value


def _shows(entry: KnownDifference, facts: Mapping[str, Any]) -> bool:
    """Says whether the entry would show in one call of a module that has Python's weights."""
    if entry.cause.kind == "missing_check" or entry.aspects[0] == "init":
        return False
    if entry.aspects[0] == "input_grad":
        named = [v for name, v in facts.items() if re.search(entry.where, name)]
        if not any(tensor.requires_grad for tensor in tensors_in(named)):
            return False
    return entry.holds_for(facts)


def _known_traps(
    layer: str, api: str, facts: Mapping[str, Any], device: str = "cpu"
) -> Iterator[Trap]:
    for entry in _known():
        applies = entry.applies_to(api, None) and entry.holds_on(device)
        if applies and _shows(entry, {"api": api, **facts}):
            yield Trap.known(layer, api, entry.cause.id)


def _device_of(values: Iterable[Any]) -> str:
    return next((tensor.device.type for tensor in tensors_in(list(values))), "cpu")


def _as_fact(option: Any) -> Any:
    """Gives a module among the options the form in which a `when` meets it in the suite."""
    if not (isinstance(option, nn.Module) and (api := api_of(option))):
        return option
    own = {name: _as_fact(value) for name, value in options_of_instance(option, api).items()}
    return SimpleNamespace(is_module=True, options=Step(kwargs=own))


def of_call(seen: ApiCall) -> Iterator[Trap]:
    if not (pairing := _pairing(seen.api)):
        yield from _missing_api(seen)
        return
    label, options = seen.api.label, seen.options or {}
    given = dict(zip(pairing.call.python.parameters, seen.call.args, strict=False))
    given |= seen.call.kwargs
    for binder, values in zip(reversed(pairing.binders), (given, options), strict=False):
        yield from (
            _missing_option(seen.layer, label, *each) for each in _inexpressible(binder, values)
        )
    options = {name: _as_fact(value) for name, value in options.items()}
    facts = {"training": seen.training, **pairing.defaults, **options, **given}
    facts |= {"defaults": pairing.defaults, "call": "forward", "script": [("forward", given)]}
    yield from _known_traps(seen.layer, label, facts, _device_of(given.values()))


def of_structure(module: nn.Module, layer: str = "") -> Iterator[Trap]:
    """Yields the traps that lie in how a module is built, and that no call shows."""
    if isinstance(module, torch.jit.ScriptModule):
        text = "An audit cannot see inside TorchScript."
        instead = "Audit the model that it was made from."
        yield Trap(layer, "torch::jit::Module", None, instead, "medium", text)
        return
    hooks = (type(hook).__module__ for hook in module._forward_pre_hooks.values())
    if is_parametrized(module) or any(name.startswith("torch.nn.utils.") for name in hooks):
        text = "C++ lacks weight_norm, spectral_norm, pruning and other parametrizations."
        instead = "Remove it before you save the weights, or compute the weight in forward."
        yield Trap(layer, "torch::nn::utils::parametrize", None, instead, "medium", text)
    for name, child in module.named_children():
        yield from of_structure(child, f"{layer}.{name}".lstrip("."))


def _of_step(layer: str, subject: Any, given: Mapping[str, Any], *groups: Any) -> Iterator[Trap]:
    """Yields the traps in one step of an optimizer or a scheduler."""
    label = optim_label(type(subject))
    try:
        is_torch = type(subject).__module__.startswith("torch.") and label in catalogue()
        api = catalogue()[label]() if is_torch else None
    except AbsentInCpp:
        api = None
    if not isinstance(api, Scripted):
        yield Trap(layer, label, None, "Write it yourself.", "medium", "C++ lacks it.")
        return
    for options in (given, *groups):
        for name in set(api.missing_options) & options.keys() - _ONLY_SPEED - {"last_epoch"}:
            if options[name] != api.defaults.get(name):
                yield _missing_option(layer, label, name, options[name])
    facts = {**api.defaults, **given, "params": list(groups), "defaults": api.defaults}
    facts |= {"call": "step", "script": [("step", {})]}
    yield from _known_traps(layer, label, facts, _device_of(groups))


def of_optimizer(optimizer: Optimizer, model: nn.Module) -> Iterator[Trap]:
    groups = []
    for group in optimizer.param_groups:
        own = {**group, "lr": group.get("initial_lr", group.get("lr"))}
        changed = {
            name: own[name] for name, v in optimizer.defaults.items() if own.get(name, v) != v
        }
        groups.append({"params": group["params"], **changed})
    yield from _of_step("optimizer", optimizer, optimizer.defaults, *groups)
    trained = {id(parameter) for group in groups for parameter in group["params"]}
    distinct = dict(model.named_parameters())
    for name, parameter in model.named_parameters(remove_duplicate=False):
        if name not in distinct and id(parameter) in trained:
            yield Trap.known(name, "torch::nn::Module", "module-shared-parameters")


def of_scheduler(scheduler: LRScheduler) -> Iterator[Trap]:
    return _of_step("scheduler", scheduler, vars(scheduler))
