"""One way to change a call, and what all of them need."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import count
from typing import Any

import numpy as np
import torch
from torch import Tensor

from parity.core.model.calls import Call
from parity.core.model.case import Step
from parity.core.values.placement import on_cpu, stays_on_cpu
from parity.core.values.tensors import is_inexact, is_numeric_array, map_leaves, named_parts

MOST_TENSORS = 6  # of a call, that are varied one by one


def unchanged(call: Call) -> Call:
    return call


@dataclass(frozen=True)
class Variation:
    text: str
    make: Callable[[Call], Call] = unchanged  # which also takes a smaller version of it
    start: Call | None = None  # in the place of the user's call
    cotangents: str = ""  # their layout
    # It puts values on a kink, where each side may choose its own gradient.
    has_kinks: bool = False
    has_nan: bool = False
    has_infinity: bool = False
    is_coarse: bool = False  # so that rounding may well change an integer
    is_batch: bool = False  # of two, with the user's own call first
    is_on_usual_threads: bool = False  # though it has another size
    is_expanded: bool = False  # so it has other values as well as another layout
    has_odd_values: bool = False  # which the original may not have been written for
    has_some_zeros: bool = False
    is_worth_combining: bool = False  # a layout that is tried at an odd size too
    is_second_order: bool = False  # its second derivatives are compared
    compares_places: bool = False  # the layouts of its results count
    is_located: bool = False

    @property
    def is_nonfinite(self) -> bool:
        return self.has_nan or self.has_infinity


def _is_buffer(value: Any) -> bool:
    return isinstance(value, Tensor) or is_numeric_array(value)


def _as_tensor(buffer: Any) -> Tensor:
    return buffer.detach() if isinstance(buffer, Tensor) else torch.from_numpy(buffer.copy())


def tensors_of(call: Call) -> list[Tensor]:
    """Its tensors and arrays, each once."""
    found: list[Tensor] = []
    with_tensors(call, lambda _, tensor: found.append(tensor) or tensor)  # type: ignore[func-returns-value]
    return found


def names_of(step: Step) -> list[str]:
    """In the order of `tensors_of`."""
    names: dict[int, str] = {}

    def visit(path: str, value: Any) -> None:
        if _is_buffer(value):
            names.setdefault(id(value), f"`{path}`")
        for suffix, part in named_parts(value):
            visit(path + suffix, part)

    for number, value in enumerate(step.args):
        visit(step.arg_names[number] if step.arg_names else f"args[{number}]", value)
    for name, value in step.kwargs.items():
        visit(name, value)
    return list(names.values())


def with_tensors(call: Call, change: Callable[[int, Tensor], Tensor]) -> Call:
    """`change` gets each one's number. An array stays an array, and marks are kept."""
    changed: dict[int, Any] = {}

    def convert(value: Any) -> Any:
        if not _is_buffer(value):
            return value
        if id(value) not in changed:
            tensor = _as_tensor(value)
            if (new := change(len(changed), tensor)) is tensor:
                changed[id(value)] = value
            elif isinstance(value, np.ndarray):
                changed[id(value)] = (
                    new.resolve_conj().numpy() if new.dtype != torch.bfloat16 else value
                )
            else:
                new = new.detach().requires_grad_(value.requires_grad)
                changed[id(value)] = on_cpu(new) if stays_on_cpu(value) else new
        return changed[id(value)]

    return Call(*map_leaves((call.args, dict(call.kwargs)), convert))


def leaves_of(call: Call) -> list[Any]:
    leaves: list[Any] = []
    map_leaves((call.args, dict(call.kwargs)), leaves.append)
    return leaves


def with_leaf(call: Call, place: int, value: Any) -> Call:
    """`place` counts as in `leaves_of`."""
    places = count()
    values = call.args, dict(call.kwargs)
    args, kwargs = map_leaves(values, lambda old: value if next(places) == place else old)
    return replace(call, args=args, kwargs=kwargs)


def changing(number: int | None, change: Callable[[Tensor], Tensor]) -> Callable[[Call], Call]:
    """That tensor of a call, or all of them."""
    return lambda call: with_tensors(call, lambda n, t: change(t) if number in (n, None) else t)


def has_inexact_values(tensor: Tensor) -> bool:
    return is_inexact(tensor.dtype) and tensor.numel() > 0
