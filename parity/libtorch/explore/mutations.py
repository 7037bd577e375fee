"""Draws samples of a torch.nn API, each a known sample with a few changes."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import torch

from parity.core.model.calls import Call, Choose, Sample, call
from parity.core.model.case import Trial
from parity.core.values.tensors import transposed
from parity.libtorch.apis.checkable import BadSignature
from parity.libtorch.apis.nn.adapter import Adapter
from parity.libtorch.apis.nn.method_samples import cast, own_methods
from parity.libtorch.apis.nn.variations import Option, options_in, with_gaps
from parity.libtorch.apis.survey import base_samples
from parity.libtorch.explore.edits import (
    TensorChange,
    leaves_of,
    resized,
    tensors_of,
    with_dtype,
    with_size,
    with_tensors,
)
from parity.libtorch.explore.preconditions import is_defined
from parity.libtorch.explore.values import draw_value
from parity.libtorch.surface.pairing import Binder

Mutation = Callable[[Sample], Sample]

_MOST_BASES, _MOST_ELEMENTS, _WIDEST = 30, 3000, 64
# Shares of valid calls. A tame draw makes only changes that Python has accepted before.
_TAME_BELOW, _HARMLESS_BELOW = 0.65, 0.58
_ALL_DTYPES = [torch.float32, torch.float16, torch.bfloat16, torch.complex128, torch.int64]
_ONE_DTYPES = [torch.float32, torch.bool, torch.int64, torch.int32, torch.uint8, torch.float64]
_SPECIAL = [0.0, math.nan, math.inf, -math.inf, 1.0, -1.0, 1e4, -1e4, 1e-30]


@dataclass(frozen=True)
class Draw:
    sample: Sample
    mutations: tuple[Mutation, ...] = ()


def _sprinkled(value: float, tensor: torch.Tensor) -> torch.Tensor:
    flat = tensor.flatten().clone()
    flat[::3] = value
    return flat.view(tensor.shape)


def _first_row(value: float, tensor: torch.Tensor) -> torch.Tensor:
    return tensor.index_fill(0, torch.tensor(0), value)


def _tensor_change(choose: Choose, sample: Sample) -> TensorChange:
    dim = choose([0, -1, 1, -2])
    # A value that an option has lies on a threshold.
    limits = [leaf for leaf in leaves_of(sample) if type(leaf) is float]
    kinds: list[list[TensorChange]] = [
        [
            lambda t: t[0],
            lambda t: t[0],
            lambda t: t[None],
            lambda t: t[..., None],
            lambda t: t[..., 0],
        ],
        [
            lambda t: t[0],
            lambda t: t[:, None],
            lambda t: t[0, 0],
            torch.flatten,
            lambda t: t.flatten()[0],
        ],
        [lambda t, size=size: resized(t, dim, size) for size in (0, 1, 1, 2, 5)],  # type: ignore[misc]
        [transposed, with_gaps, lambda t: t[:1].expand(t.shape)],
        [lambda t, dtype=dtype: t.to(dtype) for dtype in _ONE_DTYPES],  # type: ignore[misc]
        [partial(_sprinkled, value) for value in [*_SPECIAL, *limits]],
        [partial(_first_row, value) for value in _SPECIAL[:5]],
        [
            torch.abs,
            torch.neg,
            torch.round,
            torch.zeros_like,
            torch.ones_like,
            lambda t: t * 40,
            lambda t: t * 1e-9,
        ],
    ]
    change: TensorChange = choose(choose(kinds))
    return change


def _change_tensors(change: TensorChange, scope: str, index: int, sample: Sample) -> Sample:
    tensors = tensors_of(sample)
    one = tensors[index % len(tensors)]
    inputs = tensors_of(Sample(sample.call))
    batched = [tensor for tensor in inputs if tensor.shape[:1] == inputs[0].shape[:1]]
    alike = [tensor for tensor in inputs if tensor.dim() == inputs[0].dim()]
    scopes = {"first": tensors[:1], "one": [one], "batched": batched, "alike": alike, "all": inputs}
    return with_tensors(sample, scopes[scope], change)


def _unbatch(dim: int, sample: Sample) -> Sample:
    """Drops the first input's dimension `dim`, and one of that size from each other input."""
    inputs = tensors_of(Sample(sample.call))
    size = inputs[0].shape[dim]

    def without(tensor: torch.Tensor) -> torch.Tensor:
        fitting = [own for own in (dim, 0) if tensor.shape[own : own + 1] == (size,)]
        return tensor.select(fitting[0], 0) if fitting else tensor

    return with_tensors(sample, inputs, without)


def _share(source: int, target: int, is_copy: bool, sample: Sample) -> Sample:
    tensors = tensors_of(sample)
    given = tensors[source % len(tensors)]
    fitting = [t for t in tensors if t is not given and t.shape == given.shape] or tensors
    return with_tensors(
        sample, [fitting[target % len(fitting)]], lambda _: given.clone() if is_copy else given
    )


def _unset(option: Option, sample: Sample) -> Sample:
    given = getattr(sample, option.part)
    kwargs = {name: value for name, value in given.kwargs.items() if name != option.name}
    return sample.with_part(option.part, Call(given.args, kwargs))


def _then(method: str, given: Call, sample: Sample) -> Sample:
    forward = cast(sample.call, given.args[0]) if method == "to" else sample.call
    return replace(sample, script=(*sample.script, (method, given)), call=forward)


def _by_keyword(binder: Binder | None, given: Call | None) -> Call | None:
    """Passes the options that have a default by keyword, so that each can be left out."""
    if not (binder and given):
        return given
    named = dict(zip(binder.python.parameters, given.args, strict=False))
    keywords = {name: value for name, value in named.items() if name in binder.defaults}
    return Call(given.args[: len(given.args) - len(keywords)], keywords | dict(given.kwargs))


class Mutator:
    def __init__(self, adapter: Adapter) -> None:
        self._adapter = adapter
        self._options = list(options_in(adapter.pairing))
        for option in self._options:  # a draw may spell out a default such as F.relu
            adapter.nested(option.binder.defaults.get(option.name))
        groups = [self._usable(samples) for samples in base_samples(adapter)]
        self._groups = [group for group in groups if group]

    def _usable(self, samples: Sequence[Sample]) -> list[Sample]:
        pairing, usable = self._adapter.pairing, []
        for given in samples[:: len(samples) // _MOST_BASES + 1]:
            sample = Sample(
                _by_keyword(pairing.call, given.call),
                _by_keyword(pairing.constructor, given.construction),
            )
            sample = with_dtype(sample, torch.float64, self._adapter.api.is_module)
            tensors = tensors_of(sample)
            is_large = any(
                t.numel() > _MOST_ELEMENTS or max(t.shape, default=0) > _WIDEST * 2 for t in tensors
            )
            if is_large or not sample.call:
                continue
            with suppress(BadSignature):
                if isinstance(self._adapter.trial_of(sample, 0), Trial):
                    usable.append(sample)
        return usable

    def _option(self, choose: Choose, sample: Sample) -> Mutation:
        option: Option = choose(self._options)
        if option.name in option.binder.defaults and choose([False] * 7 + [True]):
            return partial(_unset, option)
        given = (option.value_in(other) for group in self._groups for other in group)
        borrowed = [value for value in given if isinstance(value, torch.Tensor | torch.nn.Module)]
        if borrowed and choose([True, False]):
            return partial(option.set, choose(borrowed))
        first = next(iter(tensors_of(sample)), None)
        return partial(option.set, draw_value(choose, option, sample, first))

    def _method(self, choose: Choose, sample: Sample) -> Mutation:
        common = [("clone", Call()), ("clone", Call()), ("freeze", Call()), ("reload", Call())]
        common += [("train", call(False)), ("zero_grad", call(choose([True, False])))]
        common += [("to", call(torch.float32)), ("forward", sample.call or Call())]
        common += [("given_tensors", Call())]
        own = list(own_methods(self._adapter.pairing, sample))
        return partial(_then, *choose(choose([common, own or common])))

    def _mutation(self, choose: Choose, sample: Sample) -> Mutation:
        is_module, places = self._adapter.api.is_module, range(6)
        # An option that is required and a tensor is an input, which has mutations of its own.
        options = sum(
            "Tensor" not in option.cpp_type or option.name in option.binder.defaults
            for option in self._options
        )
        kinds = ["option"] * min(12, 3 * options) + ["tensors"] * 7
        kinds += ["dtype", "size", "share", "unbatch"]
        if is_module:
            kinds += ["method"] * 2
        kind = choose(kinds)
        if kind == "option":
            return self._option(choose, sample)
        if kind == "method":
            return self._method(choose, sample)
        if kind == "dtype":
            return partial(with_dtype, dtype=choose(_ALL_DTYPES), is_module=is_module)
        if kind == "unbatch":
            return partial(_unbatch, choose([0, 0, 1]))
        if kind == "share":
            return partial(_share, choose(places), choose(places), choose([False, True]))
        if kind == "size":
            sizes = sorted({size for tensor in tensors_of(sample) for size in tensor.shape} - {0})
            old, new = choose(sizes or [1]), choose([1, 2, 3, 4, 6, 0])
            return partial(with_size, old=old, new=new, numbers_too=True)
        scope = choose(["first", "batched", "one", "alike", "one", "all"])
        return partial(_change_tensors, _tensor_change(choose, sample), scope, choose(places))

    def _harmless(self, choose: Choose, valid: Sequence[Draw]) -> Draw:
        """Gives a sample other values or another layout, which Python seldom refuses."""
        draw = (
            choose(valid) if valid and choose([True, False]) else Draw(choose(choose(self._groups)))
        )
        factor = choose([0.9, 0.5, 0.25, 0.1, 1e-3, 1e-9])
        layout = choose([torch.clone, with_gaps, transposed])

        def change(tensor: torch.Tensor) -> torch.Tensor:
            return layout(tensor * factor if tensor.is_floating_point() else tensor)  # type: ignore[no-any-return]

        return replace(draw, sample=with_tensors(draw.sample, tensors_of(draw.sample)[:1], change))

    def draw(self, choose: Choose, valid: Sequence[Draw], valid_share: float) -> Draw:
        """Builds on the draws that Python accepted. The fewer those are, the less it dares."""
        if valid_share < _HARMLESS_BELOW and choose([True, True, True, False]):
            return self._harmless(choose, valid)
        is_tame = valid_share < _TAME_BELOW
        proven = [mutation for draw in valid for mutation in draw.mutations]
        is_fresh = not valid or choose(
            [True, False, False] if not is_tame else [False] * 3 + [True]
        )
        draw = Draw(choose(choose(self._groups))) if is_fresh else choose(valid)
        for _ in range(choose([1, 1, 2] if is_fresh and not is_tame else [1])):
            is_new = not proven or not (is_tame or choose([False, True]))
            mutation = self._mutation(choose, draw.sample) if is_new else choose(proven)
            # A change may not suit this sample: it has no such dimension, or no tensor at all.
            with suppress(IndexError, RuntimeError, ZeroDivisionError, OverflowError, TypeError):
                if is_defined(self._adapter.api.name, sample := mutation(draw.sample)):
                    draw = Draw(sample, (*draw.mutations, mutation))
        return draw
