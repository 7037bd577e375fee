"""Ways to change a sample as a whole. Both the search and the shrinker use them."""

from __future__ import annotations

import zlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from itertools import count
from typing import Any

import torch
from torch.nn.utils.rnn import PackedSequence

from parity.core.model.calls import Call, Sample
from parity.core.values.snapshot import Snapshot

TensorChange = Callable[[torch.Tensor], torch.Tensor]


def _mapped(value: Any, convert: Callable[[Any], Any]) -> Any:
    # A packed sequence is a leaf: its parts hold together, and kernels trust that they do.
    if type(value) in (tuple, list):
        return type(value)(_mapped(item, convert) for item in value)
    if isinstance(value, Mapping):
        return {key: _mapped(item, convert) for key, item in value.items()}
    return convert(value)


def with_leaves(sample: Sample, convert: Callable[[Any], Any]) -> Sample:
    """Converts each argument.

    A tensor that is passed twice is converted once, and so stays one tensor.
    """
    converted: dict[int, Any] = {}

    def once(value: Any) -> Any:
        if not isinstance(value, torch.Tensor):
            return convert(value)
        if id(value) not in converted:
            converted[id(value)] = convert(value)
        return converted[id(value)]

    def changed(given: Call) -> Call:
        return Call(_mapped(given.args, once), _mapped(given.kwargs, once))

    return replace(
        sample,
        call=sample.call and changed(sample.call),
        construction=sample.construction and changed(sample.construction),
        script=tuple((method, changed(given)) for method, given in sample.script),
    )


def leaves_of(sample: Sample) -> list[Any]:
    """Lists the arguments of a sample, starting with those of its call."""
    found: list[Any] = []
    with_leaves(sample, lambda value: found.append(value))
    return found


def tensors_of(sample: Sample) -> list[torch.Tensor]:
    return [leaf for leaf in leaves_of(sample) if isinstance(leaf, torch.Tensor)]


def fingerprint(sample: Sample) -> str:
    """Returns a text that two samples share only if they make the same calls."""
    numbers = count()  # which tell a tensor that is passed twice from its copy

    def brief(value: Any) -> Any:
        if isinstance(value, torch.Tensor):
            return zlib.crc32(Snapshot.of(value).data), value.stride(), next(numbers)
        return id(value) if callable(value) or isinstance(value, PackedSequence) else value

    return repr(with_leaves(sample, brief))


def with_tensors(sample: Sample, chosen: list[torch.Tensor], change: TensorChange) -> Sample:
    wanted = set(map(id, chosen))
    return with_leaves(sample, lambda value: change(value) if id(value) in wanted else value)


def resized(tensor: torch.Tensor, dim: int, size: int) -> torch.Tensor:
    return tensor.index_select(dim, torch.arange(size) % tensor.shape[dim])


def with_size(sample: Sample, old: int, new: int, *, numbers_too: bool) -> Sample:
    """Resizes every dimension of size `old`, and with `numbers_too` each option that equals it."""

    def convert(value: Any) -> Any:
        if isinstance(value, torch.Tensor):
            for dim in (dim for dim, size in enumerate(value.shape) if size == old):
                value = resized(value, dim, new)
            is_index = numbers_too and value.dtype == torch.int64 and new > 0
            return value.clamp(max=new - 1) if is_index and (value < old).all() else value
        return new if numbers_too and type(value) is int and value == old else value

    return with_leaves(sample, convert)


def with_dtype(sample: Sample, dtype: torch.dtype, is_module: bool) -> Sample:
    floats = [tensor for tensor in tensors_of(sample) if tensor.is_floating_point()]
    sample = with_tensors(sample, floats, lambda tensor: tensor.to(dtype))
    if not (is_module and dtype.is_floating_point):
        return sample
    built = sample.construction or Call()
    options = {name: value for name, value in built.kwargs.items() if name != "dtype"}
    own = {} if dtype == torch.float32 else {"dtype": dtype}
    return replace(sample, construction=Call(built.args, options | own))


def calls_of(sample: Sample) -> Iterator[tuple[Call, Callable[[Call], Sample]]]:
    """Yields each call of the sample, with a function that puts another in its place."""

    def with_step(index: int, other: Call) -> Sample:
        script = list(sample.script)
        script[index] = script[index][0], other
        return replace(sample, script=tuple(script))

    for part in ("construction", "call"):
        if given := getattr(sample, part):
            yield given, partial(sample.with_part, part)
    for index, (_, given) in enumerate(sample.script):
        yield given, partial(with_step, index)
