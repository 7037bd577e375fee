"""Finds and replaces the tensors inside nested Python values."""

import copy
import dataclasses
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache
from typing import Any

import numpy as np
import torch

_LEAVES = {torch.Tensor, int, float, bool, str, type(None)}  # the commonest, settled at once


def field_names(value: object) -> tuple[str, ...]:
    """Of a dataclass or a named tuple. torch-parity's own dataclasses are leaves."""
    kind: type = type(value)
    return _field_names(kind)


@cache
def _field_names(kind: Any) -> tuple[str, ...]:
    if issubclass(kind, tuple):
        return tuple(getattr(kind, "_fields", ()))
    if dataclasses.is_dataclass(kind) and not kind.__module__.startswith("parity."):
        return tuple(field.name for field in dataclasses.fields(kind))
    return ()


def _parts(value: Any) -> Iterable[Any]:
    if isinstance(value, tuple | list):
        return value
    if type(value) in _LEAVES:
        return ()
    if isinstance(value, Mapping):
        return list(value.values())
    return [getattr(value, name) for name in field_names(value)]


def named_parts(value: Any) -> list[tuple[str, Any]]:
    """Each part of a container, after what leads to it: `[0]`, `['key']` or `.field`."""
    if isinstance(value, Mapping):
        return [(f"[{key!r}]", item) for key, item in value.items()]
    if names := field_names(value):
        return [(f".{name}", getattr(value, name)) for name in names]
    return [(f"[{position}]", item) for position, item in enumerate(_parts(value))]


def leaves_in(value: Any, kind: type[Any]) -> Iterator[Any]:
    if isinstance(value, kind):
        yield value
    else:
        for part in _parts(value):
            yield from leaves_in(part, kind)


def tensors_in(value: Any) -> Iterator[torch.Tensor]:
    return leaves_in(value, torch.Tensor)


def is_float8(dtype: torch.dtype) -> bool:
    return dtype.is_floating_point and dtype.itemsize == 1


def is_inexact(dtype: torch.dtype) -> bool:
    """As in numpy: floating or complex. float8 is left out, since torch cannot compute with it."""
    return (dtype.is_floating_point or dtype.is_complex) and not is_float8(dtype)


def is_numeric_array(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.kind in "biufc"


def differentiable_in(value: Any) -> tuple[torch.Tensor, ...]:
    return tuple(t for t in tensors_in(value) if is_inexact(t.dtype))


def with_fields(record: Any, values: Mapping[str, Any]) -> Any:
    """A copy of a dataclass, frozen or not, or of a named tuple."""
    if isinstance(record, tuple):
        return type(record)(*(values[name] for name in field_names(record)))
    changed = copy.copy(record)
    for name, value in values.items():
        object.__setattr__(changed, name, value)
    return changed


def map_leaves(value: Any, convert: Callable[[Any], Any]) -> Any:
    kind = type(value)
    if kind is tuple or kind is list:
        return kind(map_leaves(item, convert) for item in value)
    if kind is dict:
        return {key: map_leaves(item, convert) for key, item in value.items()}
    if kind in _LEAVES:
        return convert(value)
    if isinstance(value, Mapping):
        changed: Any = copy.copy(value) if hasattr(value, "__setitem__") else {}
        for key, item in value.items():
            changed[key] = map_leaves(item, convert)
        return changed
    if names := field_names(value):
        return with_fields(value, {n: map_leaves(getattr(value, n), convert) for n in names})
    return convert(value)


def transposed(tensor: torch.Tensor) -> torch.Tensor:
    """The same values, with the first and last dimensions swapped in memory."""
    return tensor.transpose(0, -1).contiguous().transpose(0, -1)
