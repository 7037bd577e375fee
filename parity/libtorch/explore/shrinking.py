"""The edits that make a sample smaller and plainer, while it still shows its difference."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import torch

from parity.core.model.calls import Call, Sample
from parity.core.shrinking import ShrinkPass, shrink
from parity.core.values.tensors import is_inexact
from parity.libtorch.explore.edits import (
    TensorChange,
    calls_of,
    resized,
    tensors_of,
    with_dtype,
    with_size,
    with_tensors,
)
from parity.report.inputs import has_default_layout, ramp

_MOST_TRIES = 300
Edit = Callable[[], Sample]


def _without(mapping: Mapping[str, Any], key: str) -> dict[str, Any]:
    return {other: value for other, value in mapping.items() if other != key}


def _simpler(value: Any) -> Iterator[Any]:
    if type(value) is int and value > 1:
        yield from dict.fromkeys([1, value // 2, value - 1])
    elif isinstance(value, Mapping):
        yield from (_without(value, key) for key in value if key != "params")
    elif type(value) is list:
        if len(value) > 3:
            yield value[: len(value) // 2]
        for place, item in enumerate(value[:12]):
            yield [*value[:place], *value[place + 1 :]]
            yield from ([*value[:place], other, *value[place + 1 :]] for other in _simpler(item))


def _structure_edits(sample: Sample, is_module: bool) -> Iterator[Edit]:
    script = sample.script
    if len(script) > 1 or sample.call:
        for place in reversed(range(len(script))):
            yield partial(replace, sample, script=script[:place] + script[place + 1 :])
    if script and sample.call:
        yield partial(replace, sample, call=None)
    if is_module and not script and len(sample.modes) != 1:
        yield from (partial(replace, sample, modes=(mode,)) for mode in ("eval", "train"))
    float_dtypes = {tensor.dtype for tensor in tensors_of(sample) if tensor.is_floating_point()}
    # An optimizer has no `call`. It stays in float64, where rounding does not change its path.
    if sample.call and float_dtypes - {torch.float32}:
        yield partial(with_dtype, sample, torch.float32, is_module)
    for given, put in calls_of(sample):
        for name in given.kwargs:
            yield partial(put, Call(given.args, _without(given.kwargs, name)))


def _size_edits(sample: Sample) -> Iterator[Edit]:
    tensors = tensors_of(sample)
    sizes = {size for tensor in tensors for size in tensor.shape if size > 1}
    for size in sorted(sizes, reverse=True):
        for smaller in dict.fromkeys([1, min(2, size - 1), size // 2, size - 1]):
            yield partial(with_size, sample, size, smaller, numbers_too=True)
            yield partial(with_size, sample, size, smaller, numbers_too=False)
    for tensor in tensors:
        for dim, size in enumerate(tensor.shape):
            for smaller in dict.fromkeys([1, size - 1]):
                if 0 < smaller < size:
                    change = partial(resized, dim=dim, size=smaller)
                    yield partial(with_tensors, sample, [tensor], change)
    for given, put in calls_of(sample):
        for name, value in given.kwargs.items():
            for other in _simpler(value):
                yield partial(put, Call(given.args, {**given.kwargs, name: other}))
        for place, value in enumerate(given.args):
            for other in _simpler(value):
                args = (*given.args[:place], other, *given.args[place + 1 :])
                yield partial(put, Call(args, given.kwargs))


def _value_edits(sample: Sample) -> Iterator[Edit]:
    for tensor in tensors_of(sample):
        if not has_default_layout(tensor):
            compact = partial(torch.clone, memory_format=torch.contiguous_format)
            yield partial(with_tensors, sample, [tensor], compact)
        changes: list[TensorChange] = [torch.zeros_like]
        if is_inexact(tensor.dtype):
            changes = [torch.ones_like, ramp, lambda t: t.double().round(decimals=1).to(t.dtype)]
        for change in changes:
            if change(tensor).nan_to_num().equal(tensor.nan_to_num()):
                break  # it is this plain already, and the later changes are less so
            yield partial(with_tensors, sample, [tensor], change)


def shrunk(sample: Sample, is_module: bool, still_differs: Callable[[Sample], bool]) -> Sample:
    structure = ShrinkPass(partial(_structure_edits, is_module=is_module), _MOST_TRIES)
    sizes = ShrinkPass(_size_edits, _MOST_TRIES, restarts_until=_MOST_TRIES / 2)
    passes: list[ShrinkPass[Sample]] = [structure, sizes, structure, ShrinkPass(_value_edits)]
    return shrink(sample, passes, still_differs)
