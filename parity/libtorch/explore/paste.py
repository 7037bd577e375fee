"""Writes a sample as the text of a case, and reads it back."""

from __future__ import annotations

from collections import Counter
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.utils.rnn import PackedSequence

import parity
from parity.core.model.calls import Call, Sample
from parity.core.model.case import Nested
from parity.core.values.tensors import tensors_in
from parity.libtorch.apis.checkable import Checkable
from parity.libtorch.apis.nn.adapter import Adapter, options_of, unwrap
from parity.libtorch.apis.regressions import Regressions
from parity.report.inputs import InputPrinter

IMPORTS = """from functools import partial

import torch
import torch.nn.functional as F
from torch import nn

import parity

suite = parity.Suite()"""


def _python_name(target: Any) -> str:
    api, _ = unwrap(target)
    assert api
    return api.python_name


class SamplePrinter(InputPrinter):
    """Also writes the modules, functions and packed sequences that torch.nn takes as arguments."""

    def value(self, value: Any) -> str:
        if isinstance(value, Nested):
            name = _python_name(value.python)
            options = Call(value.options.args, value.options.kwargs)
            if value.is_module:
                return f"{name}({self.arguments(options)})"
            return self.partial(name, options)
        if isinstance(value, nn.Module):
            return f"{_python_name(type(value))}({self.arguments(Call((), options_of(value)))})"
        if isinstance(value, PackedSequence):
            return f"nn.utils.rnn.PackedSequence({self.arguments(Call(tuple(value)))})"
        if callable(value):
            return self.partial(_python_name(value), unwrap(value)[1])
        return super().value(value)

    def partial(self, name: str, given: Call) -> str:
        return f"partial({name}, {self.arguments(given)})" if given.args or given.kwargs else name

    def method(self, name: str, given: Call) -> str:
        """Writes one item for the `calls` of a script."""
        if given.kwargs:
            return f"({name!r}, {self.call(given)})"
        return self.value((name, *given.args))


def case_text(name: str, api: Checkable, sample: Sample) -> str:
    """Writes a case for the sample, which runs after `IMPORTS`."""
    calls = [sample.construction, sample.call, *(given for _, given in sample.script)]
    tensors = list(tensors_in([(given.args, given.kwargs) for given in calls if given]))
    counts = Counter(map(id, tensors))
    shared = {id(tensor): tensor for tensor in tensors if counts[id(tensor)] > 1}
    names = {key: f"x{number or ''}" for number, key in enumerate(shared)}
    printer, built = SamplePrinter(names), sample.construction or Call()
    if isinstance(api, Adapter) and not sample.script:
        assert sample.call
        kind = "module" if api.api.is_module else "function"
        parts = [
            f"python={printer.partial(api.api.python_name, built)}",
            f"inputs=[{printer.call(sample.call)}]",
        ]
        if api.api.is_module:
            parts.append(f"modes={list(sample.modes or api.usual_modes)}")
    else:
        kind, parts, script = "script", [f"api={api.label!r}"], list(sample.script)
        if built.args or built.kwargs:
            parts.append(f"make=parity.call({printer.arguments(built)})")
        if sample.call:
            script.append(("forward", sample.call))
        parts.append(f"calls=[{', '.join(printer.method(*call) for call in script)}]")
    variables = [f"{names[key]} = {printer.tensor(tensor)}" for key, tensor in shared.items()]
    arguments = [f"    {part}," for part in [repr(name), *parts]]
    return "\n".join([*variables, f"suite.{kind}(", *arguments, ")"])


def sample_in(text: str) -> tuple[Sample, int]:
    """Runs a text from `case_text`, and returns its sample and its seed."""
    suite = Regressions()
    exec(
        text,
        {"partial": partial, "torch": torch, "F": F, "nn": nn, "parity": parity, "suite": suite},
    )
    [[found]] = suite.samples.values()
    return found
