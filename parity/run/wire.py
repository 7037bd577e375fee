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
_TRAIN = {"eval": False, "train": True, "as_built": None}


@dataclass(slots=True)
class Packed:
    """A tensor as both sides rebuild it: the storage that it spans, and its strides."""

    span: torch.Tensor
    sizes: tuple[int, ...]
    strides: tuple[int, ...]
    wants_gradient: bool

    @classmethod
    def of(cls, tensor: torch.Tensor, dtype: torch.dtype, wants_gradient: bool) -> Packed:
        if tensor.layout != torch.strided or tensor.is_nested or tensor.is_meta:
            raise CaseError("Only a dense tensor can be passed to C++; convert it first.")
        plain = tensor.detach()
        if plain.is_conj() or plain.is_neg():
            plain = plain.resolve_conj().resolve_neg()
        sizes, strides = tuple(plain.shape), plain.stride()
        reach = 1 + sum((size - 1) * stride for size, stride in zip(sizes, strides, strict=True))
        span = plain.as_strided((0 if 0 in sizes else reach,), (1,))
        return cls(span.to("cpu", dtype), sizes, strides, wants_gradient)

    def fields(self) -> list[Any]:
        code = dtype_code(self.span.dtype)
        return [code, self.sizes, self.strides, self.wants_gradient, raw_bytes(self.span)]

    def _strided(self, device: str) -> torch.Tensor:
        return self.span.to(device, copy=True).as_strided(self.sizes, self.strides).detach()

    def materialize(self, device: str) -> tuple[torch.Tensor, torch.Tensor | None]:
        """The tensor to pass, and the leaf that collects its gradient."""
        leaf = self._strided(device)
        if not self.wants_gradient:
            return leaf, None
        leaf.requires_grad_()
        # The callee gets a tensor that is no leaf, so that it may work in place.
        if leaf.is_contiguous() or 0 not in self.strides:
            return self._strided(device).copy_(leaf), leaf
        return leaf, leaf


class Arguments:
    """The tensors of one step. Python's come first; one that is passed twice is listed once."""

    def __init__(self, trial: Trial, step: Step) -> None:
        self.packed: list[Packed] = []
        self.labels: list[str] = []
        self._trial = trial
        self._step = step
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
            wants_gradient = any(tensor is other for other in self._step.differentiate)
            self._indices[id(tensor)] = len(self.packed)
            self.packed.append(Packed.of(tensor, dtype, wants_gradient))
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

    def encode(self, seed: int, weights: Mapping[str, torch.Tensor] | None = None) -> bytes:
        """The step for C++; a construction, if there are `weights` to load after it."""
        step = self._step
        values = msgpack.packb(step.cpp_values, default=self._encode_other)
        loaded = msgpack.packb(weights, default=self._encode_other)
        method = step.cpp_method if weights is None else CONSTRUCT
        head = [method, _TRAIN[step.mode], seed, [tensor.fields() for tensor in self.packed]]
        return b"".join([b"\x96", *map(msgpack.packb, head), values, loaded])


def encode_request(settings: Mapping[str, Any], steps: list[bytes]) -> bytes:
    packer = msgpack.Packer()
    parts = [packer.pack_map_header(len(settings) + 1)]
    parts += [packer.pack(part) for pair in settings.items() for part in pair]
    return b"".join([*parts, packer.pack("steps"), packer.pack_array_header(len(steps)), *steps])


def decode_response(response: bytes) -> list[Observation]:
    unpacker = msgpack.Unpacker(
        ext_hook=lambda _, data: Snapshot(data),
        strict_map_key=False,
        unicode_errors="backslashreplace",
        max_buffer_size=len(response) + 1024,
        read_size=1024,
    )
    unpacker.feed(response)
    return [Observation(**fields) for fields in unpacker]
