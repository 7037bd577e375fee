"""A sample as the text of a case, and back."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import nn

import parity
from parity.core.model.calls import Call, Sample
from parity.core.model.case import Nested
from parity.core.values.tensors import field_names, is_inexact, tensors_in
from parity.libtorch.apis.checkable import Checkable
from parity.libtorch.apis.nn.adapter import Adapter, options_of, unwrap
from parity.libtorch.apis.regressions import Regressions
from parity.libtorch.explore.shrink import ramp

IMPORTS = """from functools import partial

import torch
import torch.nn.functional as F
from torch import nn

import parity

suite = parity.Suite()"""


def _number(value: float | complex) -> str:
    if isinstance(value, complex):
        return f"complex({_number(value.real)}, {_number(value.imag)})"
    return (
        repr(value)
        if math.isfinite(value)
        else repr(value).replace("inf", "torch.inf").replace("nan", "torch.nan")
    )


def _items(values: Any, dtype: torch.dtype) -> str:
    if isinstance(values, list):
        return f"[{', '.join(_items(item, dtype) for item in values)}]"
    if isinstance(values, float) and math.isfinite(values):
        short = (float(f"{values:.{digits}g}") for digits in range(1, 18))
        return repr(next(n for n in short if torch.tensor(n, dtype=dtype).item() == values))
    return _number(values)


def tensor_text(tensor: torch.Tensor) -> str:
    shape, tensor = list(tensor.shape), tensor.detach()
    dtype = "" if tensor.dtype == torch.float32 else f", dtype={tensor.dtype}"
    if not tensor.is_contiguous():
        if 0 not in tensor.stride():
            empty = f"torch.empty_strided({shape}, {list(tensor.stride())}{dtype})"
            return f"{empty}.copy_({tensor_text(tensor.contiguous())})"
        once = tensor[tuple(slice(None) if step else slice(1) for step in tensor.stride())]
        return f"{tensor_text(once.contiguous())}.expand({shape})"
    for name, value in (("ones", 1), ("zeros", 0)):
        if (tensor == value).all():
            return f"torch.{name}({shape}{dtype})"
    if is_inexact(tensor.dtype) and tensor.equal(ramp(tensor)):
        return f"torch.linspace(-1, 2, {tensor.numel()}{dtype})" + f".view({shape})" * (
            len(shape) != 1
        )
    is_implied = tensor.dtype in (torch.int64, torch.bool)
    return f"torch.tensor({_items(tensor.tolist(), tensor.dtype)}{'' if is_implied else dtype})"


class Writer:
    """Values as Python text. `names` holds the variables of tensors, by their ids."""

    def __init__(self, names: Mapping[int, str]) -> None:
        self._names = names

    def value(self, value: Any) -> str:
        if isinstance(value, torch.Tensor):
            return self._names.get(id(value)) or tensor_text(value)
        if isinstance(value, Nested):
            api, _ = unwrap(value.python)
            assert api
            given = Call(value.options.args, value.options.kwargs)
            return (
                f"{api.python_name}({self.arguments(given)})"
                if value.is_module
                else self.applied(api.python_name, given)
            )
        if isinstance(value, nn.Module):
            api, _ = unwrap(type(value))
            assert api
            options = options_of(value)
            return f"{api.python_name}({self.arguments(Call((), options))})"
        if callable(value):
            api, given = unwrap(value)
            assert api
            return self.applied(api.python_name, given)
        if field_names(value):
            return f"nn.utils.rnn.{type(value).__name__}({self.arguments(Call(tuple(value)))})"
        if isinstance(value, Mapping):
            return f"{{{', '.join(f'{key!r}: {self.value(item)}' for key, item in value.items())}}}"
        if isinstance(value, tuple | list):
            items = ", ".join(map(self.value, value))
            return (
                f"[{items}]" if isinstance(value, list) else f"({items}{',' * (len(value) == 1)})"
            )
        return _number(value) if isinstance(value, float) else repr(value)

    def arguments(self, given: Call) -> str:
        keywords = (f"{name}={self.value(value)}" for name, value in given.kwargs.items())
        return ", ".join([*map(self.value, given.args), *keywords])

    def applied(self, name: str, given: Call) -> str:
        return f"partial({name}, {self.arguments(given)})" if given.args or given.kwargs else name

    def call(self, given: Call) -> str:
        return f"parity.call({self.arguments(given)})" if given.kwargs else self.value(given.args)

    def method(self, name: str, given: Call) -> str:
        return (
            f"({name!r}, {self.call(given)})" if given.kwargs else self.value((name, *given.args))
        )


def case_text(name: str, api: Checkable, sample: Sample) -> str:
    """It runs after `IMPORTS`."""
    calls = [sample.construction, sample.call, *(given for _, given in sample.script)]
    tensors = list(tensors_in([(given.args, given.kwargs) for given in calls if given]))
    counts = Counter(map(id, tensors))
    shared = {id(tensor): tensor for tensor in tensors if counts[id(tensor)] > 1}
    names = {key: f"x{number or ''}" for number, key in enumerate(shared)}
    writer, built = Writer(names), sample.construction or Call()
    if isinstance(api, Adapter) and not sample.script:
        assert sample.call
        kind = "module" if api.api.is_module else "function"
        parts = [
            f"python={writer.applied(api.api.python_name, built)}",
            f"inputs=[{writer.call(sample.call)}]",
        ]
        parts += [f"modes={list(sample.modes or api.usual_modes)}"] * api.api.is_module
    else:
        script = [*sample.script, *([("forward", sample.call)] if sample.call else [])]
        kind, parts = "script", [f"api={api.label!r}"]
        parts += [f"make=parity.call({writer.arguments(built)})"] * bool(built.args or built.kwargs)
        parts += [f"calls=[{', '.join(writer.method(*call) for call in script)}]"]
    lines = [f"suite.{kind}(", *(f"    {part}," for part in [repr(name), *parts]), ")"]
    return "\n".join([*(f"{names[key]} = {tensor_text(t)}" for key, t in shared.items()), *lines])


def sample_in(text: str) -> tuple[Sample, int]:
    """The sample and the seed of a text from `case_text`."""
    suite = Regressions()
    exec(
        text,
        {"partial": partial, "torch": torch, "F": F, "nn": nn, "parity": parity, "suite": suite},
    )
    [[found]] = suite.samples.values()
    return found
