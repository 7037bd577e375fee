"""More samples from one: each option at values drawn from its C++ type, and the input reshaped."""

import math
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import torch

from parity.sources.calls import Call, Sample
from parity.surface import spelling
from parity.surface.pairing import Binder, Pairing
from parity.tensors import map_leaves, tensors_in


def _values_of(cpp_type: str) -> tuple[list[Any], list[Any]]:
    """Ordinary values of the type, and values at or past the edge of what an option takes."""
    ordinary: list[Any] = [
        re.sub("nearestexact", "nearest-exact", name.lower())
        for name in re.findall(r"\bk([A-Z]\w*)", cpp_type)
    ]
    plain = re.sub(r"^std::optional<(.*)>$", r"\1", cpp_type)
    if array := re.search(r"ExpandingArray\w*<(\d)( ?\* ?2)?(, ?double)?", cpp_type):
        length = int(array[1]) * (2 if array[2] else 1)
        if array[3]:
            return [(0.4, 0.6, 0.5)[:length]], [(0.0,) * length, (1.5,) * length]
        uneven = (2, 1, 3, 1, 0, 2)[:length] if length > 1 else 3
        return [*ordinary, 1, 2, uneven], [0, -1]
    if plain == "bool":
        return [True, False], []
    if plain in ("int64_t", "int"):
        return [1, 2], [0, -1, 7]
    if plain == "double":
        return [0.3, 2.5], [0.0, -0.5, math.inf]
    if plain.endswith("Dtype"):
        return [torch.float32], []
    return ordinary, []


def _with_option(binder: Binder, call: Call, name: str, value: Any) -> Call | None:
    """None if the call says that already."""
    named = dict(zip(binder.python.parameters, call.args, strict=False))
    current = {**binder.defaults, **named, **call.kwargs}.get(name, NotImplemented)
    if isinstance(current, torch.Tensor) or current == value:
        return None
    if name in named:
        return replace(call, args=tuple((named | {name: value}).values()))
    return replace(call, kwargs={**call.kwargs, name: value})


def option_variations(pairing: Pairing, sample: Sample, *, at_edges: bool) -> Iterator[Sample]:
    for binder in pairing.binders:
        part = "construction" if binder is pairing.constructor else "call"
        types = {name: binder.cpp_types[cpp_name] for name, cpp_name in binder.cpp_names.items()}
        if spelling.SELECTS_INDICES in binder.defaults:
            types[spelling.SELECTS_INDICES] = "bool"
        for name, cpp_type in types.items():
            ordinary, edge = _values_of(cpp_type)
            takes_none = re.search("None|Optional", str(binder.python.parameters[name].annotation))
            edge += [None] if takes_none and cpp_type.startswith("std::optional") else []
            for value in ordinary + edge * at_edges:
                if varied := _with_option(binder, getattr(sample, part), name, value):
                    yield replace(sample, **{part: varied})


def _with_special_values(tensor: torch.Tensor) -> torch.Tensor:
    if not tensor.is_floating_point() or tensor.numel() < 6:
        return tensor
    changed = tensor.flatten().clone()
    changed[:3] = torch.tensor([0.0, 1e4, -1e4])
    return changed.view(tensor.shape)


def input_variations(sample: Sample) -> Iterator[Sample]:
    call = sample.call
    tensors = list(tensors_in(call.args)) if call else []
    if not call or not tensors or not tensors[0].dim():
        return
    first = tensors[0]
    batched = [tensor for tensor in tensors if tensor.shape[:1] == first.shape[:1]]

    def changing(
        chosen: list[torch.Tensor], change: Callable[[torch.Tensor], torch.Tensor]
    ) -> Sample:
        changed = {id(tensor): change(tensor) for tensor in chosen}
        args = map_leaves(call.args, lambda value: changed.get(id(value), value))
        return replace(sample, call=replace(call, args=args))

    yield changing(batched, lambda tensor: tensor[0])
    yield changing(batched, lambda tensor: tensor[None])
    yield changing(batched, lambda tensor: tensor[:1])
    yield changing(batched, lambda tensor: tensor[:0])
    yield changing(tensors, lambda tensor: tensor.transpose(0, -1).contiguous().transpose(0, -1))
    yield changing([first], _with_special_values)
    if first.dim() > 1:
        yield changing(
            [first],
            lambda tensor: tensor[(slice(1), slice(None), *[slice(1)] * (tensor.dim() - 2))],
        )
    if len(tensors) > 1 and tensors[-1].dim():
        yield changing(tensors[-1:], lambda tensor: tensor[:1])
        yield changing(tensors[-1:], lambda tensor: tensor[0])
