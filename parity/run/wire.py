"""The bytes between Python and the worker, in MessagePack. cpp/src/wire.cpp is the other end."""

from __future__ import annotations

import struct
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import msgpack
import numpy as np
import torch

from parity.case import Nested, Step, Trial
from parity.errors import CaseError
from parity.observation import Observation
from parity.snapshot import Snapshot, dtype_code, raw_bytes

CONSTRUCT = "__init__"
_TENSOR_INDEX = 1
_PAIR = msgpack.Packer().pack_array_header(2)
_TRAIN = {"eval": False, "train": True, "as_built": None}


@dataclass(slots=True)
class Packed:
    """A tensor from which each side makes its own copy, with the same strides."""

    source: torch.Tensor  # on the CPU, and outside any graph
    wants_gradient: bool

    @classmethod
    def of(cls, tensor: torch.Tensor, dtype: torch.dtype, wants_gradient: bool) -> Packed:
        if tensor.layout != torch.strided or tensor.is_nested or tensor.is_meta:
            raise CaseError("Only a dense tensor can be passed to C++; convert it first.")
        source = tensor.detach() if tensor.requires_grad else tensor
        if source.is_conj() or source.is_neg():
            source = source.resolve_conj().resolve_neg()
        if source.dtype != dtype or not source.is_cpu:
            source = _copy(source, "cpu", dtype)
        return cls(source, wants_gradient)

    def fields(self) -> list[Any]:
        source = self.source
        storage = raw_bytes(source, _reach(source))
        return [
            dtype_code(source.dtype),
            source.shape,
            source.stride(),
            self.wants_gradient,
            storage,
        ]

    def materialize(
        self, device: str, dtype: torch.dtype
    ) -> tuple[torch.Tensor, torch.Tensor | None]:
        """The tensor to pass, and the leaf that collects its gradient."""
        leaf = _copy(self.source, device, dtype)
        if not self.wants_gradient:
            return leaf, None
        leaf.requires_grad_()
        # The callee gets a tensor that is no leaf, so that it may work in place.
        if leaf.is_contiguous():
            return leaf.clone(), leaf
        if 0 not in leaf.stride():
            return _copy(self.source, device, dtype).copy_(leaf), leaf
        return leaf, leaf


def _reach(tensor: torch.Tensor) -> int:
    """How many elements of the storage lie from the tensor's first to its last."""
    if tensor.is_contiguous():
        return tensor.numel()
    return 1 + sum(
        (size - 1) * step for size, step in zip(tensor.shape, tensor.stride(), strict=True)
    )


def _copy(tensor: torch.Tensor, device: str, dtype: torch.dtype) -> torch.Tensor:
    if tensor.is_contiguous():
        return tensor.to(device, dtype, copy=True)
    span = tensor.as_strided((_reach(tensor),), (1,)).to(device, dtype, copy=True)
    return span.as_strided(tensor.shape, tensor.stride()).detach()


class Arguments:
    """The tensors of one step. Python's come first; one that is passed twice is listed once."""

    def __init__(self, trial: Trial, step: Step) -> None:
        self.packed: list[Packed] = []
        self.labels: list[str] = []
        self._trial = trial
        self._step = step
        self._differentiated = set(map(id, step.differentiate))
        self._indices: dict[int, int] = {}
        for name, value in step.named_arguments().items():
            self._label(name, value)

    def _label(self, path: str, value: Any) -> None:
        if isinstance(value, torch.Tensor):
            if self.index(value) == len(self.labels):
                self.labels.append(path)
        elif isinstance(value, tuple | list):
            for position, item in enumerate(value):
                self._label(f"{path}[{position}]", item)
        elif isinstance(value, dict):
            for key, item in value.items():
                self._label(f"{path}[{key!r}]", item)

    def index(self, tensor: torch.Tensor) -> int:
        if id(tensor) not in self._indices:
            dtype = self._trial.dtype_of(tensor)
            self._indices[id(tensor)] = len(self.packed)
            source = tensor.contiguous() if self._trial.make_contiguous else tensor
            self.packed.append(Packed.of(source, dtype, id(tensor) in self._differentiated))
        return self._indices[id(tensor)]

    def _encode_other(self, value: Any) -> Any:
        if isinstance(value, torch.Tensor):
            return msgpack.ExtType(_TENSOR_INDEX, struct.pack(">I", self.index(value)))
        if isinstance(value, torch.dtype):
            return dtype_code(value)
        if isinstance(value, np.generic):
            return value.item()
        if isinstance(value, Nested):
            return {
                "entry": value.entry.symbol,
                "is_module": value.is_module,
                "values": value.options.cpp_values,
                "parameters": value.parameters,
            }
        raise CaseError(f"{value!r:.80}, of type {type(value).__name__}, cannot be passed to C++.")

    def request(
        self,
        settings: Mapping[str, Any],
        seed: int,
        weights: Mapping[str, torch.Tensor] | None = None,
    ) -> bytes:
        """The step for C++; a construction, if there are `weights` to load after it."""
        step = self._step
        values = msgpack.packb([step.cpp_values, weights], default=self._encode_other)
        head = {
            **settings,
            "method": step.cpp_method if weights is None else CONSTRUCT,
            "train": _TRAIN[step.mode],
            "seed": seed,
            "tensors": [tensor.fields() for tensor in self.packed],
        }
        # Encoding the values is what finds their tensors, so they are packed first, and apart.
        return b"".join([_PAIR, msgpack.packb(head), values])


def _snapshot(_: int, data: bytes) -> Snapshot:
    return Snapshot(data)


def decode_response(response: bytes) -> Observation:
    fields = msgpack.unpackb(
        response, ext_hook=_snapshot, strict_map_key=False, unicode_errors="backslashreplace"
    )
    return Observation(**fields)
