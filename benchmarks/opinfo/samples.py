"""The calls of PyTorch's OpInfo database, and larger ones of the same form."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import torch

from parity.core.values.tensors import is_inexact, map_leaves, tensors_in
from parity.judge.operators import Watcher
from parity.libtorch.apis.upstream import reading_test_data

with reading_test_data():
    from torch.testing._internal.common_methods_invocations import op_db, python_ref_db

_GROWTH, _SHORTEST_GROWN, _LARGEST = 12, 4, 1 << 17  # times, and elements
_LARGER_SAMPLES = 2
REFERENCES = {
    (ref.torch_opinfo.name, ref.torch_opinfo.variant_test_name): ref for ref in python_ref_db
}
# The results of these are not a function of their inputs' elements.
_LEFT_OUT = ("empty", "as_strided")
OPERATORS = [
    op
    for op in op_db
    if not (op.has_nondeterministic_output or any(part in op.name for part in _LEFT_OUT))
]


@dataclass(frozen=True)
class Sample:
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    def changed(self, change: Any) -> Sample:
        return Sample(*map_leaves((self.args, self.kwargs), change))

    @property
    def tensors(self) -> list[torch.Tensor]:
        return list(tensors_in((self.args, self.kwargs)))


def _grown(value: Any) -> Any:
    """Makes each long dimension longer, with new values from the same range."""
    if not (torch.is_tensor(value) and value.numel() and value.layout == torch.strided):
        return value
    repeats = [_GROWTH if size >= _SHORTEST_GROWN else 1 for size in value.shape]
    grown = value.repeat(repeats) if repeats else value
    if not (value.is_floating_point() and value.isfinite().all()):
        return grown
    return grown.float().uniform_(float(value.min()), float(value.max())).to(value.dtype)


def _grown_size(sample: Sample) -> int:
    return max(
        (
            t.numel() * _GROWTH ** sum(size >= _SHORTEST_GROWN for size in t.shape)
            for t in sample.tensors
        ),
        default=0,
    )


class _Drawing(Watcher):
    has_drawn = False

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        before = torch.get_rng_state()
        result = func(*args, **(kwargs or {}))
        self.has_drawn |= not torch.get_rng_state().equal(before)
        return result


def _has_floats(op: Any, sample: Sample) -> bool:
    with suppress(Exception):
        copy = sample.changed(lambda value: value.clone() if torch.is_tensor(value) else value)
        with _Drawing() as drawing:
            results = list(tensors_in(op.op(*copy.args, **copy.kwargs)))
        if drawing.has_drawn:  # which is no matter of rounding
            return False
        is_dense = all(each.layout == torch.strided for each in (*results, *sample.tensors))
        return is_dense and any(is_inexact(each.dtype) and each.numel() for each in results)
    return False


def _spread(samples: list[Sample], most: int) -> list[Sample]:
    return (
        samples
        if len(samples) <= most
        else [samples[n * len(samples) // most] for n in range(most)]
    )


def samples_of(op: Any, dtype: torch.dtype, most: int) -> Iterator[Sample]:
    """Yields so many of the operator's own calls with a float result, and then larger ones."""
    torch.manual_seed(0)
    own = [Sample((each.input, *each.args), each.kwargs) for each in op.sample_inputs("cpu", dtype)]
    own = [sample for sample in own if _has_floats(op, sample)]
    yield from _spread(own, most)
    small = sorted(
        (each for each in own if _GROWTH < _grown_size(each) <= _LARGEST), key=_grown_size
    )
    larger = (each.changed(_grown) for each in _spread(small[::-1], _LARGER_SAMPLES))
    yield from (sample for sample in larger if _has_floats(op, sample))
