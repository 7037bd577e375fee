"""One program in two languages, built a statement at a time."""

from __future__ import annotations

import json
import math
import re
from dataclasses import dataclass, field
from typing import Any

import torch

from parity.core.model.case import Trial
from parity.core.values.snapshot import dtype_name
from parity.libtorch.explore.paste import SamplePrinter

_TAKEN = ("module", "output", "original", "parameters", "inputs", "file")
_MOST_INLINE = 24  # elements of a tensor
_CPP_DTYPES = {
    torch.bfloat16: "kBFloat16",
    torch.uint8: "kUInt8",
    torch.complex64: "kComplexFloat",
    torch.complex128: "kComplexDouble",
}


def cpp_dtype(dtype: torch.dtype) -> str:
    return f"torch::{_CPP_DTYPES.get(dtype, f'k{dtype_name(dtype).capitalize()}')}"


def cpp_scalar(value: Any) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float) and not math.isfinite(value):
        return repr(float(value)).upper().replace("INF", "INFINITY")
    if isinstance(value, torch.dtype):
        return cpp_dtype(value)
    if isinstance(value, str):
        return json.dumps(value, ensure_ascii=False)
    return "std::nullopt" if value is None else repr(value)


def braces(values: Any) -> str:
    return f"{{{', '.join(map(cpp_scalar, values))}}}"


def _cpp_tensor(tensor: torch.Tensor) -> str | None:
    """Writes a tensor as C++, or returns None if it is too large or too odd for that."""
    shape, dtype = braces(tensor.shape), cpp_dtype(tensor.dtype)
    if not tensor.is_contiguous():
        return None
    for name, value in (("ones", 1), ("zeros", 0)):
        if (tensor == value).all():
            return f"torch::{name}({shape}, {dtype})"
    if tensor.numel() > _MOST_INLINE or tensor.is_complex():
        return None
    values = re.sub("NAN|INFINITY", r"double{\g<0>}", braces(tensor.flatten().tolist()))
    flat = f"torch::tensor({values}, {dtype})"
    return flat if tensor.dim() == 1 else f"{flat}.reshape({shape})"


@dataclass
class Program:
    trial: Trial
    python: list[str] = field(default_factory=list)
    cpp: list[str] = field(default_factory=list)
    saved: dict[str, torch.Tensor] = field(default_factory=dict)
    names: dict[int, str] = field(default_factory=dict)  # of the variables, by their tensors' ids
    shows_sequences: bool = False

    def add(self, python: str, cpp: str) -> None:
        self.python += python.splitlines()
        self.cpp += cpp.splitlines()

    def show(self, label: str, python: str, cpp: str) -> None:
        self.add(f"show({label!r}, {python})", f"show({cpp_scalar(label)}, {cpp});")

    def seed(self, seed: int) -> None:
        self.add(f"torch.manual_seed({seed})", f"torch::manual_seed({seed});")

    def constant(self, name: str, tensor: torch.Tensor) -> tuple[str, str]:
        """Writes a tensor in both languages. A large one is read from the file of inputs."""
        if cpp := _cpp_tensor(tensor):
            compact = tensor.detach().clone(memory_format=torch.contiguous_format)
            return self.printer.tensor(compact), cpp
        self.saved[name] = tensor.clone() if tensor.is_contiguous() else tensor
        return f"inputs[{name!r}]", f"inputs.at({cpp_scalar(name)}).toTensor()"

    def declare(self, wanted: str, tensor: torch.Tensor, suffix: str = "") -> str:
        if id(tensor) not in self.names:
            name = wanted.strip("_")
            if name in self.names.values() or name in _TAKEN:
                name = f"{wanted.strip('_')}{len(self.names)}"
            python, cpp = self.constant(name, tensor.detach().to(self.trial.dtype_of(tensor)))
            self.names[id(tensor)] = name
            self.add(f"{name} = {python}{suffix}", f"auto {name} = {cpp}{suffix};")
        return self.names[id(tensor)]

    @property
    def printer(self) -> SamplePrinter:
        return SamplePrinter(self.names)
