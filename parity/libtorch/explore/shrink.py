"""Makes a sample as small and plain as it can be while it still shows its difference."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import torch

from parity.core.model.calls import Call, Sample
from parity.core.values.tensors import is_inexact
from parity.libtorch.explore.edits import (
    calls_of,
    resized,
    tensors_of,
    with_dtype,
    with_size,
    with_tensors,
)

_MOST_TRIES = 300
Edit = Callable[[], Sample]


def ramp(like: torch.Tensor) -> torch.Tensor:
    """Distinct values of both signs, which take few words to write."""
    return torch.linspace(-1, 2, like.numel(), dtype=like.dtype).view(like.shape)


def _simpler(value: Any) -> Iterator[Any]:
    if type(value) is int and value > 1:
        yield from dict.fromkeys([1, value // 2, value - 1])
    elif isinstance(value, Mapping):
        yield from (
            {k: v for k, v in value.items() if k != key} for key in value if key != "params"
        )
    elif type(value) is list:
        yield from [value[: len(value) // 2]] * (len(value) > 3)
        for place, item in enumerate(value[:12]):
            yield [*value[:place], *value[place + 1 :]]
            yield from ([*value[:place], other, *value[place + 1 :]] for other in _simpler(item))


def _structure_edits(sample: Sample, is_module: bool) -> Iterator[Edit]:
    for place in reversed(range(len(sample.script))):
        if len(sample.script) > 1 or sample.call:
            yield partial(
                replace, sample, script=sample.script[:place] + sample.script[place + 1 :]
            )
    if sample.script and sample.call:
        yield partial(replace, sample, call=None)
    if is_module and not sample.script and len(sample.modes) != 1:
        yield from (partial(replace, sample, modes=(mode,)) for mode in ("eval", "train"))
    # An optimizer stays in float64, where rounding does not grow into another path.
    if sample.call and any(
        t.is_floating_point() and t.dtype != torch.float32 for t in tensors_of(sample)
    ):
        yield partial(with_dtype, sample, torch.float32, is_module)
    for given, put in calls_of(sample):
        for name in given.kwargs:
            yield partial(
                put, Call(given.args, {k: v for k, v in given.kwargs.items() if k != name})
            )


def _size_edits(sample: Sample) -> Iterator[Edit]:
    tensors = tensors_of(sample)
    for size in sorted(
        {size for tensor in tensors for size in tensor.shape if size > 1}, reverse=True
    ):
        for smaller in dict.fromkeys([1, min(2, size - 1), size // 2, size - 1]):
            yield from (
                partial(with_size, sample, size, smaller, numbers_too=both)
                for both in (True, False)
            )
    for tensor in tensors:
        for dim, size in enumerate(tensor.shape):
            for smaller in [1, size - 1] if size > 2 else [1] * (size == 2):
                yield partial(
                    with_tensors, sample, [tensor], partial(resized, dim=dim, size=smaller)
                )
    for given, put in calls_of(sample):
        for name, value in given.kwargs.items():
            yield from (
                partial(put, Call(given.args, {**given.kwargs, name: v})) for v in _simpler(value)
            )
        for place, value in enumerate(given.args):
            for other in _simpler(value):
                yield partial(
                    put, Call((*given.args[:place], other, *given.args[place + 1 :]), given.kwargs)
                )


def _value_edits(sample: Sample) -> Iterator[Edit]:
    for tensor in tensors_of(sample):
        changes: list[Callable[[torch.Tensor], torch.Tensor]] = [torch.zeros_like]
        if is_inexact(tensor.dtype):
            changes = [torch.ones_like, ramp, lambda t: t.double().round(decimals=1).to(t.dtype)]
        if not tensor.is_contiguous():
            yield partial(with_tensors, sample, [tensor], torch.Tensor.contiguous)
        for change in changes:
            if change(tensor).nan_to_num().equal(tensor.nan_to_num()):
                break
            yield partial(with_tensors, sample, [tensor], change)


def shrink(sample: Sample, is_module: bool, still_differs: Callable[[Sample], bool]) -> Sample:
    tries = 0
    structure = partial(_structure_edits, is_module=is_module)
    for edits_of in (structure, _size_edits, structure, _value_edits):
        # What failed on a larger sample is not tried again, so each kind of edit is one pass.
        place = 0
        while place < len(edits := list(edits_of(sample))) and (
            tries < _MOST_TRIES or edits_of is _value_edits
        ):
            tries += 1
            smaller = None
            with suppress(IndexError, RuntimeError):
                smaller = edits[place]()
            if smaller and still_differs(smaller):
                sample, place = (
                    smaller,
                    0 if edits_of is _size_edits and tries < _MOST_TRIES / 2 else place,
                )
            else:
                place += 1
    return sample
