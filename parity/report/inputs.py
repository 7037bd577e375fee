"""Writes inputs as Python text that builds them again."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from parity.core.model.calls import Call
from parity.core.values.placement import stays_on_cpu
from parity.core.values.tensors import field_names, is_inexact, is_numeric_array

_MOST_PASTED = 100  # elements of one tensor
_IMPLIED_DTYPES = (torch.float32, torch.int64, torch.bool)  # by the literals in torch.tensor
_RAMP_DTYPES = (torch.half, torch.bfloat16, torch.float, torch.double, torch.cfloat, torch.cdouble)


def ramp(like: Tensor) -> Tensor:
    """Returns distinct values of both signs, which take few words to write."""
    return torch.linspace(-1, 2, like.numel(), dtype=like.dtype).view(like.shape)


def has_default_layout(tensor: Tensor) -> bool:
    """Says whether a new tensor of this shape would have the same strides and offset."""
    new = torch.empty(tensor.shape, device="meta")
    return tensor.stride() == new.stride() and not tensor.storage_offset()


def _number(value: float | complex) -> str:
    if isinstance(value, complex):
        return f"complex({_number(value.real)}, {_number(value.imag)})"
    return repr(value).replace("inf", "torch.inf").replace("nan", "torch.nan")


def _literal(values: Any, dtype: torch.dtype) -> str:
    """Writes nested lists of numbers, each with the fewest digits that give it back in `dtype`."""
    if isinstance(values, list):
        return f"[{', '.join(_literal(item, dtype) for item in values)}]"
    if isinstance(values, float) and math.isfinite(values):
        rounded = (float(f"{values:.{digits}g}") for digits in range(1, 18))
        return repr(next(n for n in rounded if torch.tensor(n, dtype=dtype).item() == values))
    return _number(values)


def _has_same_bits(tensor: Tensor, other: Tensor) -> bool:
    """Compares bytes, since `equal` would take -0.0 for 0.0."""
    return tensor.flatten().view(torch.uint8).equal(other.flatten().view(torch.uint8))


class InputPrinter:
    """Writes values as Python text that needs only `torch` and `parity`.

    `names` holds the variables that stand for tensors, by the tensors' ids. A tensor of more than
    `most_listed` elements keeps its form and gets random values, which sets `has_drawn`.
    """

    def __init__(
        self, names: Mapping[int, str] | None = None, most_listed: float = math.inf
    ) -> None:
        self._names = names or {}
        self._most_listed = most_listed
        self.has_drawn = False

    def value(self, value: Any) -> str:
        if isinstance(value, Tensor):
            return self._names.get(id(value)) or self.tensor(value)
        if is_numeric_array(value):
            return f"{self.tensor(torch.from_numpy(value.copy('K')))}.numpy()"
        if names := field_names(value):
            fields = Call((), {name: getattr(value, name) for name in names})
            return f"{type(value).__name__}({self.arguments(fields)})"
        if isinstance(value, Mapping):
            return f"{{{', '.join(f'{key!r}: {self.value(item)}' for key, item in value.items())}}}"
        if isinstance(value, list):
            return f"[{', '.join(map(self.value, value))}]"
        if isinstance(value, tuple):
            items = ", ".join(map(self.value, value))
            return f"({items},)" if len(value) == 1 else f"({items})"
        return _number(value) if isinstance(value, float | complex) else repr(value)

    def arguments(self, call: Call) -> str:
        keywords = (f"{name}={self.value(value)}" for name, value in call.kwargs.items())
        return ", ".join([*map(self.value, call.args), *keywords])

    def call(self, call: Call) -> str:
        """Writes one item for `inputs`."""
        return f"parity.call({self.arguments(call)})" if call.kwargs else self.value(call.args)

    def tensor(self, tensor: Tensor) -> str:
        text = self._view(tensor.detach())
        if tensor.requires_grad:
            text += ".requires_grad_()"
        return f"parity.on_cpu({text})" if stays_on_cpu(tensor) else text

    def _view(self, tensor: Tensor) -> str:
        """Writes the memory with its gaps, since wrong C++ may read those, and then the view."""
        if tensor.is_conj():
            return f"{self._view(tensor.conj())}.conj()"
        if tensor.is_neg():
            return f"torch._neg_view({self._view(torch._neg_view(tensor))})"
        if has_default_layout(tensor):
            return self._elements(tensor.cpu())
        shape, strides, offset = list(tensor.shape), list(tensor.stride()), tensor.storage_offset()
        last = offset + sum((size - 1) * step for size, step in zip(shape, strides, strict=True))
        memory = tensor.as_strided((last + 1 if tensor.numel() else 0,), (1,), 0)
        return f"{self._elements(memory.cpu())}.as_strided({shape}, {strides}, {offset})"

    def _elements(self, tensor: Tensor) -> str:
        """Writes a tensor that has the default layout, in the shortest form that fits."""
        shape, count = list(tensor.shape), tensor.numel()
        dtype = "" if tensor.dtype == torch.float32 else f", dtype={tensor.dtype}"
        if _has_same_bits(tensor, torch.ones_like(tensor)):
            return f"torch.ones({shape}{dtype})"
        if _has_same_bits(tensor, torch.zeros_like(tensor)):
            return f"torch.zeros({shape}{dtype})"
        if tensor.dtype in _RAMP_DTYPES and _has_same_bits(tensor, ramp(tensor)):
            flat = f"torch.linspace(-1, 2, {count}{dtype})"
            return flat if len(shape) == 1 else f"{flat}.view({shape})"
        if count <= self._most_listed:
            literal = _literal(tensor.tolist(), tensor.dtype)
            return f"torch.tensor({literal}{'' if tensor.dtype in _IMPLIED_DTYPES else dtype})"
        self.has_drawn = True
        if is_inexact(tensor.dtype):
            return f"torch.randn({shape}{dtype})"
        return f"torch.randint({int(tensor.min())}, {int(tensor.max()) + 1}, {shape}{dtype})"


def pasted(call: Call) -> str:
    """Writes one item for `inputs`. A large tensor keeps its form, and gets other values."""
    printer = InputPrinter(most_listed=_MOST_PASTED)
    text = printer.call(call)
    return f"{text}  # with other values than those that failed" if printer.has_drawn else text
