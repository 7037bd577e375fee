"""Finds and replaces the tensors inside nested Python values."""

from collections.abc import Callable, Iterator
from typing import Any

import torch


def tensors_in(value: Any) -> Iterator[torch.Tensor]:
    if isinstance(value, torch.Tensor):
        yield value
    elif isinstance(value, tuple | list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from tensors_in(item)


def differentiable_in(value: Any) -> tuple[torch.Tensor, ...]:
    return tuple(t for t in tensors_in(value) if t.is_floating_point() or t.is_complex())


def map_leaves(value: Any, convert: Callable[[Any], Any]) -> Any:
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return type(value)(*(map_leaves(item, convert) for item in value))
    if type(value) in (tuple, list):
        return type(value)(map_leaves(item, convert) for item in value)
    if type(value) is dict:
        return {key: map_leaves(item, convert) for key, item in value.items()}
    return convert(value)
