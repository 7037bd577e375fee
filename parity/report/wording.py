"""A mismatch in words."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import torch

from parity.core.model.case import Nested, Trial
from parity.core.model.devices import mixes_devices
from parity.core.model.errors import WorkerLost, first_line
from parity.core.model.mismatch import (
    Hazard,
    Inexact,
    LocalError,
    Mismatch,
    OneSided,
    Raised,
    Unequal,
    Values,
)
from parity.core.model.notes import Note
from parity.core.values.crossing import NamedItems
from parity.core.values.snapshot import Snapshot, dtype_name
from parity.core.values.tensors import field_names
from parity.report.sentences import sentence
from parity.report.symptoms import symptom

_SHOWN_ITEMS, _LONGEST_VALUE, _LONGEST_MESSAGE = 12, 200, 300
_SHOWN_TENSORS = 4  # of a mapping
_ONE_SIDED = {
    "item": "only {side} has it",
    "parameter": "only {side} has this parameter",
    "buffer": "only {side} has this buffer",
    "cpu": "only {side} has it on the CPU",
    "change": "only {side} sets it in this call",
    "gradient": "no gradient reaches it in {other}",
    "gradients": "{other} computes no gradients",
}
_FOR_INFERENCE = (
    "If the port is for inference only, call requires_grad_(False) on the Python module"
)
_REMEDIES = {
    OneSided(
        "Python", "change"
    ): "; `=` in C++ leaves the registered tensor behind, and copy_ does not",
    OneSided("Python", "gradients"): f": is there a NoGradGuard or a detach? {_FOR_INFERENCE}",
    OneSided("C++", "gradients"): f": does C++ lack a NoGradGuard or a detach? {_FOR_INFERENCE}",
}
_PLACING = {
    "C++": "give a new tensor its device, as in torch::zeros(n, x.options()), and register the "
    "tensors of a module; a generator needs the device too",
    "Python": "the original has to follow its inputs too, as in torch.zeros(n, device=x.device)",
}


def _cut(text: str, length: int) -> str:
    return text if len(text) <= length else f"{text[:length]}..."


def _value(value: Any) -> str:
    if isinstance(value, list | dict):
        return f"a {'sequence' if isinstance(value, list) else 'mapping'} of {len(value)}"
    return _cut(str(value) if isinstance(value, Snapshot) else repr(value), _LONGEST_VALUE)


def values_of(mismatch: Mismatch) -> tuple[str, str]:
    """Python's value and C++'s. Of a tensor whose values differ, it is the worst element."""
    match mismatch.fact:
        case Values() as fact:
            return _worst_elements(fact)
        case Unequal(python, cpp):
            return _value(python), _value(cpp)
        case OneSided(side, has):
            return (has, "") if side == "Python" else ("", has)
    return "", ""


def _worst_elements(fact: Values) -> tuple[str, str]:
    digits = "" if isinstance(fact.python, int) else ".12g" if fact.is_double else ".7g"
    return f"{fact.python:{digits}}", f"{fact.cpp:{digits}}"


def _values(fact: Values) -> str:
    worst = "Python {}, C++ {}".format(*_worst_elements(fact))
    if not fact.shape:
        return worst
    index = [int(position) for position in np.unravel_index(fact.worst, fact.shape)]
    return f"{fact.count} of {np.prod(fact.shape)} values differ; worst at {index}: {worst}"


def _fact(mismatch: Mismatch) -> str:
    match fact := mismatch.fact:
        case Values():
            return _values(fact)
        case Unequal(python, cpp):
            return f"Python {_value(python)}, C++ {_value(cpp)}"
        case OneSided(side, has):
            other = "C++" if side == "Python" else "Python"
            return _ONE_SIDED[has].format(side=side, other=other) + _REMEDIES.get(fact, "")
        case Raised(side, message) if mixes_devices(message):
            place = "the CPU" if "cpu" in first_line(message) else "another device"
            text = _cut(first_line(message).split("same device, but ")[-1], _LONGEST_MESSAGE)
            return f"{side} left a tensor on {place}: {text}\nhint: {_PLACING[side]}"
        case Raised(side, message):
            return f"{side} raises: {_cut(first_line(message), _LONGEST_MESSAGE)}"
        case LocalError(error, rounding):
            return (
                f"on the inputs that C++ had, it is off by {error:.2g} of its size, where rounding "
                f"explains {rounding:.2g}"
            )
        case Note():
            return sentence(fact)
        case WorkerLost():
            return str(fact)
        case Hazard():
            return fact.text
        case Inexact():
            return "the values are not equal bit for bit"


def detail(mismatch: Mismatch) -> str:
    text, budgets = _fact(mismatch), mismatch.budgets
    if mismatch.tolerances:
        text += " (atol {1:g}, rtol {0:g})".format(*mismatch.tolerances)
    elif budgets and budgets < np.inf:
        text += f" ({budgets:{',.0f' if 100 <= budgets < 1e6 else '.3g'}} rounding budgets)"
    if (blame := mismatch.blame) and mismatch.aspect == "init":
        text = f"{blame.reason}; {text}"
    elif blame and isinstance(mismatch.fact, LocalError):
        text = f"{blame.reason or 'a value on the way differs'}\n{text}"
    elif blame and (blame.reason or (blame.layer and mismatch.where)):
        value = mismatch.where if mismatch.aspect == "state" else f"output{mismatch.where}"
        text = f"{blame.reason}\n{value}: {text}".lstrip()
    return "\n".join([text, *(f"hint: {sentence(hint)}" for hint in mismatch.hints)])


def symptom_of(mismatch: Mismatch) -> str:
    if isinstance(fact := mismatch.fact, WorkerLost):
        return "crash"
    if isinstance(fact, Hazard):
        return fact.kind
    are_values = isinstance(fact, Values) and (bool(fact.shape) or not isinstance(fact.python, int))
    refusal = _fact(mismatch) if isinstance(fact, Raised) else ""
    return symptom(mismatch.aspect, mismatch.where, refusal, are_values)


def show(trial: Trial, value: Any) -> str:
    if isinstance(value, torch.Tensor):
        return f"{dtype_name(trial.dtype_of(value))}{list(value.shape)}"
    if isinstance(value, np.ndarray):
        return f"{value.dtype}{list(value.shape)}"
    if isinstance(value, Nested):
        given = value.options.named_arguments().items()
        return f"{value.python.__name__}({', '.join(f'{k}={show(trial, v)}' for k, v in given)})"
    if isinstance(value, NamedItems):
        return show(trial, value.items)

    def listed(texts: Iterator[str], count: int) -> str:
        shown = [text for text, _ in zip(texts, range(_SHOWN_ITEMS), strict=False)]
        if count > _SHOWN_ITEMS:
            shown.append(f"and {count - _SHOWN_ITEMS} more")
        return ", ".join(shown)

    if isinstance(value, Mapping):
        if len(value) > _SHOWN_TENSORS and all(map(torch.is_tensor, value.values())):
            return f"{{{len(value)} tensors}}"
        return f"{{{listed((f'{k!r}: {show(trial, v)}' for k, v in value.items()), len(value))}}}"
    if names := field_names(value):
        fields = (f"{name}={show(trial, getattr(value, name))}" for name in names)
        return f"{type(value).__name__}({listed(fields, len(names))})"
    if isinstance(value, tuple | list):
        items = listed((show(trial, item) for item in value), len(value))
        if isinstance(value, list):
            return f"[{items}]"
        return f"({items},)" if len(value) == 1 else f"({items})"
    return value.__name__ if callable(value) and hasattr(value, "__name__") else f"{value!r:.200}"
