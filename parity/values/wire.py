"""The bytes between Python and the worker, in MessagePack. cpp/src/wire.cpp is the other end."""

from __future__ import annotations

import struct
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import msgpack
import numpy as np
import torch

from parity.model.case import Case, Nested, Step, Trial
from parity.model.errors import CaseError
from parity.model.observation import Observation
from parity.values import spool
from parity.values.crossing import NamedItems, Single, Struct
from parity.values.placement import stays_on_cpu
from parity.values.snapshot import Snapshot, dtype_code, raw_bytes
from parity.values.tensors import named_parts

CONSTRUCT = "__init__"
# What can be asked about a port's object between its steps.
Command = Literal[
    "describe", "read", "read_buffers", "read_training", "load", "give", "give_file", "release"
]
# The extension types of MessagePack.
_TENSOR_INDEX, _SNAPSHOT, _SPOOLED, _SINGLE, _TUPLE_KEY, _NAMED_TUPLE, _STRUCT = range(1, 8)
_PAIR = msgpack.Packer().pack_array_header(2)
_TRAIN = {"eval": False, "train": True, "as_built": None}


@dataclass(slots=True)
class Packed:
    """A tensor from which each side makes its own copy, with the same strides."""

    source: torch.Tensor  # on the CPU, and outside any graph
    wants_gradient: bool
    stays_on_cpu: bool
    file: spool.SpoolFile | None = None

    @classmethod
    def of(
        cls, tensor: torch.Tensor, dtype: torch.dtype, wants_gradient: bool, stays_on_cpu: bool
    ) -> Packed:
        if tensor.layout != torch.strided or tensor.is_nested or tensor.is_meta:
            raise CaseError("Only a dense tensor can be passed to C++; convert it first.")
        source = tensor.detach() if tensor.requires_grad else tensor
        if source.is_conj() or source.is_neg():
            source = source.resolve_conj().resolve_neg()
        if source.dtype != dtype or not source.is_cpu:
            source = _copy(source, "cpu", dtype)
        return cls(source, wants_gradient, stays_on_cpu)

    def fields(self, may_spool: bool) -> list[Any]:
        source = self.source
        storage: memoryview | str = raw_bytes(source, _reach(source))
        if may_spool and len(storage) > spool.LARGEST_IN_MEMORY:
            self.file = self.file or spool.SpoolFile.holding(raw_bytes(source, _reach(source)))
            storage = self.file.path
        return [
            dtype_code(source.dtype),
            source.shape,
            source.stride(),
            self.wants_gradient,
            storage,
            self.stays_on_cpu,
        ]

    def materialize(
        self, device: str, dtype: torch.dtype
    ) -> tuple[torch.Tensor, torch.Tensor | None]:
        """The tensor to pass, and the leaf that collects its gradient."""
        device = "cpu" if self.stays_on_cpu else device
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
        self.originals: list[torch.Tensor] = []
        self._trial = trial
        self.step = step
        self._differentiated = set(map(id, step.differentiate))
        self._indices: dict[int, int] = {}
        for name, value in step.named_arguments().items():
            self._label(name, value)

    def _label(self, path: str, value: Any) -> None:
        if isinstance(value, torch.Tensor):
            if self.index(value) == len(self.labels):
                self.labels.append(path)
                self.originals.append(value)
        elif not isinstance(value, int | float | str):
            for suffix, part in named_parts(value):
                self._label(path + suffix, part)

    def index(self, tensor: torch.Tensor) -> int:
        if id(tensor) not in self._indices:
            dtype = self._trial.dtype_of(tensor)
            self._indices[id(tensor)] = len(self.packed)
            source = tensor.contiguous() if self._trial.make_contiguous else tensor
            wants_gradient = id(tensor) in self._differentiated
            self.packed.append(Packed.of(source, dtype, wants_gradient, stays_on_cpu(tensor)))
        return self._indices[id(tensor)]

    @property
    def is_contiguous(self) -> bool:
        return all(item.source.is_contiguous() for item in self.packed[: len(self.labels)])

    def _encode_other(self, value: Any) -> Any:
        if isinstance(value, torch.Tensor):
            return msgpack.ExtType(_TENSOR_INDEX, struct.pack(">I", self.index(value)))
        if isinstance(value, torch.dtype):
            return dtype_code(value)
        if isinstance(value, np.generic):
            return value.item()
        if isinstance(value, NamedItems):
            packed = msgpack.packb([",".join(value.names), value.items], default=self._encode_other)
            return msgpack.ExtType(_NAMED_TUPLE, packed)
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
        case: Case,
        device: str,
        seed: int,
        weights: Mapping[str, torch.Tensor] | None = None,
        **settings: Any,
    ) -> bytes:
        """The step for C++. `weights` are loaded after a construction, or by a command."""
        step, trial = self.step, self._trial
        values = msgpack.packb([step.cpp_values, weights], default=self._encode_other)
        head = {
            "entry": case.entry.symbol,
            "device": device,
            "default_dtype": dtype_code(trial.default_dtype),
            "stateless": trial.construction is None,
            "method": CONSTRUCT if step is trial.construction else step.cpp_method,
            "train": _TRAIN[step.mode],
            "seed": seed,
            "backward": case.checks.gradients,
            "watch_draws": step is trial.construction or may_draw_otherwise(case, self, device),
            "tensors": [tensor.fields(bool(case.port)) for tensor in self.packed],
            **settings,
        }
        if case.port:
            head |= {"folder": str(case.port.folder), "spool": spool.folder()}
        # Encoding the values is what finds their tensors, so they are packed first, and apart.
        return b"".join([_PAIR, msgpack.packb(head, unicode_errors="surrogateescape"), values])


def may_draw_otherwise(case: Case, arguments: Arguments, device: str) -> bool:
    """One seed fills tensors of different layouts with different numbers, and both are right."""
    if case.port:
        return True
    is_fused = case.checks.fuses_dropout and device != "cpu"
    return is_fused or not arguments.is_contiguous


def _extension(code: int, data: bytes) -> Any:
    if code == _SNAPSHOT:
        return Snapshot(data)
    if code == _SPOOLED:
        return Snapshot.spooled(data)
    if code == _SINGLE:
        return Single(*struct.unpack("d", data))
    return Struct if code == _STRUCT else _unpack(data, use_list=False)


def _mapping(items: dict[Any, Any]) -> dict[Any, Any]:
    return items if items.pop(Struct, items) is items else Struct(items)


def _unpack(data: bytes, use_list: bool = True) -> Any:
    return msgpack.unpackb(
        data,
        ext_hook=_extension,
        object_hook=_mapping,
        use_list=use_list,
        strict_map_key=False,
        unicode_errors="backslashreplace",
    )


def decode_response(response: bytes) -> Observation:
    observation = Observation(**_unpack(response))
    if observation.fault is not None:
        raise CaseError(observation.fault)
    return observation
