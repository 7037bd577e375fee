"""Collects what Python computes inside its fused operators, which a port may store on the way."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any

from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

from parity.core.values.tensors import tensors_in
from parity.judge.operators import Watcher


def _steps_of_softmax(scores: Tensor, dim: int) -> Iterator[Tensor]:
    shifted = scores - scores.amax(dim, keepdim=True)
    for each in (shifted, scores):
        yield from (each, each.exp(), each.exp().sum(dim))
    yield from (scores.softmax(dim), -scores.log_softmax(dim))


def _steps_of_layer_norm(x: Tensor, shape: Sequence[int]) -> Iterator[Tensor]:
    dims = tuple(range(-len(shape), 0))
    centred = x - x.mean(dims, keepdim=True)
    yield from (centred, centred.square(), centred.square().mean(dims))


class _Intermediates(Watcher):
    def __init__(self) -> None:
        super().__init__()
        self.values: list[Tensor] = []

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if func.overloadpacket.__name__.endswith("softmax"):
            self.values += (tensor.clone() for tensor in _steps_of_softmax(*args[:2]))
        elif func.overloadpacket.__name__ == "native_layer_norm":
            self.values += _steps_of_layer_norm(*args[:2])
        self.values += [tensor.clone() for tensor in tensors_in(result)]
        return result


def intermediates(compute: Callable[[], object]) -> list[Tensor]:
    """Returns every tensor that it makes, in order, up to an exception if there is one."""
    inner = _Intermediates()
    with suppress(Exception), sdpa_kernel(SDPBackend.MATH), inner:
        compute()
    return inner.values
