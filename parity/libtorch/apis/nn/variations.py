"""More samples from one: options at values drawn from their C++ types, and the input reshaped."""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

import torch

from parity.core.model.calls import Call, Sample
from parity.core.values.tensors import map_leaves, tensors_in, transposed
from parity.libtorch.surface import spelling
from parity.libtorch.surface.pairing import ApiPairing, Binder

_ENUMERATORS = {"NearestExact": "nearest-exact", "LeakyReLU": "leaky_relu"}
_PAST_FLOAT32 = 1e40
# For each C++ type: ordinary values, and edges.
_SCALARS: dict[str, tuple[list[Any], list[Any]]] = {
    "bool": ([True, False], []),
    "int": ([1, 2], [0, -1, 7]),
    "int64_t": ([1, 2], [0, -1, 7]),
    "double": ([0.3, 2.5], [0.0, -0.5, math.inf]),
    "torch::Dtype": ([torch.float32], []),
}


def enumerators_in(cpp_type: str) -> list[str]:
    """Lists the enumerators of a C++ type, as Python spells them."""
    names = re.findall(r"\bk([A-Z]\w*)", cpp_type)
    return [
        _ENUMERATORS.get(name, re.sub(r"(?<=Fan)|(?=Transpose)", "_", name).lower())
        for name in names
    ]


@dataclass(frozen=True)
class Option:
    name: str
    cpp_type: str
    binder: Binder
    part: Literal["construction", "call"]

    @property
    def plain_type(self) -> str:
        return re.sub(r"^std::optional<(.*)>$", r"\1", self.cpp_type)

    @property
    def may_be_none(self) -> bool:
        annotation = str(self.binder.python.parameters[self.name].annotation)
        return self.plain_type != self.cpp_type and bool(re.search("None|Optional", annotation))

    def value_in(self, sample: Sample) -> Any:
        call = getattr(sample, self.part) or Call()
        named = dict(zip(self.binder.python.parameters, call.args, strict=False))
        return {**self.binder.defaults, **named, **call.kwargs}.get(self.name)

    def set(self, value: Any, sample: Sample) -> Sample:
        """Gives the option a value: by position if the sample does so, and else by keyword."""
        call = getattr(sample, self.part)
        named = dict(zip(self.binder.python.parameters, call.args, strict=False))
        if self.name in named:
            changed = Call(tuple((named | {self.name: value}).values()), call.kwargs)
        else:
            changed = Call(call.args, {**call.kwargs, self.name: value})
        return sample.with_part(self.part, changed)

    def varied(self, sample: Sample, values: Sequence[Any]) -> Iterator[Sample]:
        """Yields the sample with each value but the one that it has already."""
        current = self.value_in(sample)
        if getattr(sample, self.part) is None or list(tensors_in(current)):
            return
        for value in values:
            if isinstance(value, torch.Tensor) or value != current:
                yield self.set(value, sample)

    def values(self, sample: Sample) -> tuple[list[Any], list[Any]]:
        """Returns ordinary values, and values at or past the edge of what the option takes."""
        enumerators, plain = enumerators_in(self.cpp_type), self.plain_type
        none = [None] if self.may_be_none else []
        if array := re.search(r"ExpandingArray\w*<(\d)( ?\* ?2)?(, ?double)?", plain):
            length = int(array[1]) * (2 if array[2] else 1)
            if array[3]:
                return [(0.4, 0.6, 0.5)[:length]], [(0.0,) * length, (1.5,) * length, *none]
            uneven = (2, 1, 3, 1, 0, 2)[:length] if length > 1 else 3
            return [*enumerators, 1, 2, uneven], [0, -1, *none]
        if isinstance(sizes := self.value_in(sample), tuple | list) and len(sizes) > 1:
            return [], [[*sizes[:-1], 0], [*sizes[:-1], -1], sizes[:-1]]
        ordinary, edge = _SCALARS.get(plain, (enumerators, []))
        return ordinary, [*edge, *none]


def options_in(pairing: ApiPairing) -> Iterator[Option]:
    for binder in pairing.binders:
        types = {name: binder.cpp_types[cpp_name] for name, cpp_name in binder.cpp_names.items()}
        if spelling.SELECTS_INDICES in binder.defaults:
            types[spelling.SELECTS_INDICES] = "bool"
        for name, cpp_type in types.items():
            yield Option(
                name, cpp_type, binder, "construction" if binder is pairing.constructor else "call"
            )


def option_variations(pairing: ApiPairing, samples: Sequence[Sample]) -> Iterator[Sample]:
    """Varies the first sample thoroughly, and the second by ordinary values alone."""
    options, first = list(options_in(pairing)), samples[0]
    for option in options:
        for sample in samples[:2]:
            yield from option.varied(sample, option.values(sample)[0])
        yield from option.varied(first, option.values(first)[1])
        # A tensor that suits another sample often does not suit this one, which needs a check.
        borrowed = [
            value for value in map(option.value_in, samples) if isinstance(value, torch.Tensor)
        ]
        yield from option.varied(first, borrowed[:1])

    # A flag often picks another branch, in which each other option has to be passed on again.
    flags = [option for option in options if option.values(first)[0] == [True, False]]
    for flag in flags:
        flipped = next(flag.varied(first, [not flag.value_in(first)]), first)
        for option in options:
            if option not in flags and option.name in option.binder.defaults:
                yield from list(option.varied(flipped, option.values(first)[0]))[:1]


def _starting_with(values: list[float], tensor: torch.Tensor) -> torch.Tensor:
    if not tensor.is_floating_point() or tensor.numel() < 2 * len(values):
        return tensor
    changed = tensor.flatten().clone()
    changed[: len(values)] = torch.tensor(values, dtype=tensor.dtype)
    return changed.view(tensor.shape)


def _changing(
    sample: Sample, chosen: list[torch.Tensor], change: Callable[[torch.Tensor], torch.Tensor]
) -> Sample:
    assert sample.call
    changed = {id(tensor): change(tensor) for tensor in chosen}
    args = map_leaves(sample.call.args, lambda value: changed.get(id(value), value))
    return replace(sample, call=replace(sample.call, args=args))


def strided_variations(sample: Sample) -> Iterator[Sample]:
    """Yields strided inputs, in which a function may put its random numbers elsewhere."""
    tensors = list(tensors_in(sample.call.args)) if sample.call else []
    if tensors and tensors[0].dim():
        yield _changing(sample, tensors, transposed)
        yield _changing(sample, tensors, with_gaps)


def with_gaps(tensor: torch.Tensor) -> torch.Tensor:
    return torch.stack([tensor, tensor], -1)[..., 0]


def input_variations(sample: Sample) -> Iterator[Sample]:
    call = sample.call
    tensors = list(tensors_in(call.args)) if call else []
    if not call or not tensors or not tensors[0].dim():
        return
    first = tensors[0]
    batched = [tensor for tensor in tensors if tensor.shape[:1] == first.shape[:1]]
    changing = partial(_changing, sample)
    yield changing(batched, lambda tensor: tensor[0])
    yield changing(batched, lambda tensor: tensor[None])
    yield changing(batched, lambda tensor: tensor[:1])
    yield changing(batched, lambda tensor: tensor[:0])
    yield changing([first], lambda tensor: _starting_with([0.0, 1e4, -1e4], tensor))
    if first.is_floating_point():  # small enough for any eps to decide the result
        yield changing([first], lambda tensor: tensor * 1e-10)
    # Shows a detour through float32. Where weights mix the values, it would show only rounding.
    if len(tensors) == 1 and not call.kwargs and not (sample.construction or Call()).kwargs:
        yield changing([first], lambda tensor: _starting_with([_PAST_FLOAT32], tensor))
    if first.dim() > 1:
        one_place = (slice(1), slice(None), *[slice(1)] * (first.dim() - 2))
        yield changing([first], lambda tensor: tensor[one_place])
    if len(tensors) > 1 and tensors[-1].dim():
        yield changing(tensors[-1:], lambda tensor: tensor[:1])
        yield changing(tensors[-1:], lambda tensor: tensor[0])
