"""The bytes between Python and the worker, in MessagePack. cpp/core/wire.cpp is the other end."""

from __future__ import annotations

import struct
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import msgpack
import numpy as np
import torch

from parity.core.model.case import Case, Nested, Probe, Step, Trial
from parity.core.model.errors import CaseError
from parity.core.model.observation import Observation
from parity.core.values import spool
from parity.core.values.crossing import Block, NamedItems, Single, Struct
from parity.core.values.placement import stays_on_cpu
from parity.core.values.snapshot import Snapshot, dtype_code, raw_bytes
from parity.core.values.tensors import named_parts

CONSTRUCT = "__init__"
# What can be asked about a port's object between its steps.
Command = Literal[
    "describe", "read", "read_buffers", "read_training", "load", "give", "give_file", "release"
]
# The extension types of MessagePack.
_TENSOR_INDEX, _SNAPSHOT, _SPOOLED, _SINGLE, _TUPLE_KEY, _NAMED_TUPLE, _STRUCT, _BLOCK = range(1, 9)
_LARGEST_OFFSET = 64  # elements
_TEXTS = ("error", "backward_error", "raised_in", "absent", "fault")
_PAIR = msgpack.Packer().pack_array_header(2)
_TRAIN = {"eval": False, "train": True, "as_built": None}


@dataclass(slots=True)
class Packed:
    """A tensor from which each side makes its own copy, with the same strides."""

    source: torch.Tensor  # on the CPU, and outside any graph
    wants_gradient: bool
    stays_on_cpu: bool
    offset: int = 0  # the elements of its storage that come along ahead of its first
    file: spool.SpoolFile | None = None
    # `source` holds the stored values, and each side makes the lazy view of them again.
    is_conj: bool = False
    is_neg: bool = False
    _resolved: Packed | None = None  # which keeps its file alive

    @classmethod
    def of(
        cls, tensor: torch.Tensor, dtype: torch.dtype, wants_gradient: bool, stays_on_cpu: bool
    ) -> Packed:
        if tensor.layout != torch.strided or tensor.is_nested or tensor.is_meta:
            raise CaseError("Only a dense tensor can be passed to C++; convert it first.")
        source = tensor.detach() if tensor.requires_grad else tensor
        source = _lazy_view(source, tensor.is_conj(), tensor.is_neg())
        if source.dtype != dtype or not source.is_cpu:
            source = _copy(source, "cpu", dtype)
        return cls(
            source, wants_gradient, stays_on_cpu, is_conj=tensor.is_conj(), is_neg=tensor.is_neg()
        )

    def resolved(self) -> Packed:
        if not (self.is_conj or self.is_neg):
            return self
        values = _lazy_view(self.source, self.is_conj, self.is_neg).resolve_conj().resolve_neg()
        self._resolved = self._resolved or Packed(values, self.wants_gradient, self.stays_on_cpu)
        return self._resolved

    def fields(self, may_spool: bool) -> list[Any]:
        source = self.source
        contents = raw_bytes(span := _span(source, self.offset), span.numel())
        storage: memoryview | str = contents
        if may_spool and len(contents) > spool.LARGEST_IN_MEMORY:
            self.file = self.file or spool.SpoolFile.holding(contents)
            storage = self.file.path
        return [
            dtype_code(source.dtype),
            source.shape,
            source.stride(),
            self.wants_gradient,
            storage,
            self.stays_on_cpu,
            self.offset,
        ]

    def materialize(
        self, device: str, dtype: torch.dtype
    ) -> tuple[torch.Tensor, torch.Tensor | None]:
        """The tensor to pass, and the leaf that collects its gradient."""
        device = "cpu" if self.stays_on_cpu else device

        def copy() -> torch.Tensor:
            stored = _copy(self.source, device, dtype, self.offset)
            return _lazy_view(stored, self.is_conj, self.is_neg)

        leaf = copy()
        if not self.wants_gradient:
            return leaf, None
        leaf.requires_grad_()
        # The callee gets a tensor that is no leaf, so that it may work in place.
        if leaf.is_contiguous() and not (self.offset or self.is_conj or self.is_neg):
            return leaf.clone(), leaf
        if 0 not in leaf.stride():
            return copy().copy_(leaf), leaf
        return leaf, leaf


def _lazy_view(tensor: torch.Tensor, is_conj: bool, is_neg: bool) -> torch.Tensor:
    """Switches those bits of a tensor on, or off if they are on, and leaves its memory alone."""
    if is_conj:
        tensor = tensor.conj().detach()
    return torch._neg_view(tensor).detach() if is_neg else tensor


def _reach(tensor: torch.Tensor) -> int:
    """How many elements of the storage lie from the tensor's first to its last."""
    if tensor.is_contiguous():
        return tensor.numel()
    return 1 + sum(
        (size - 1) * step for size, step in zip(tensor.shape, tensor.stride(), strict=True)
    )


def _span(tensor: torch.Tensor, offset: int) -> torch.Tensor:
    if tensor.is_contiguous() and not offset:
        return tensor
    return tensor.as_strided((offset + _reach(tensor),), (1,), tensor.storage_offset() - offset)


def _copy(tensor: torch.Tensor, device: str, dtype: torch.dtype, offset: int = 0) -> torch.Tensor:
    own = _span(tensor, offset).to(device, dtype, copy=True)
    if tensor.is_contiguous() and not offset:
        return own
    return own.as_strided(tensor.shape, tensor.stride(), offset).detach()


class Arguments:
    """The tensors of one step. Python's come first; one that is passed twice is listed once."""

    def __init__(self, trial: Trial, step: Step) -> None:
        self.packed: list[Packed] = []
        self.labels: list[str] = []
        self.originals: list[torch.Tensor] = []
        self.trial = trial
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
            dtype = self.trial.dtype_of(tensor)
            self._indices[id(tensor)] = len(self.packed)
            source = tensor.contiguous() if self.trial.make_contiguous else tensor
            wants_gradient = id(tensor) in self._differentiated
            packed = Packed.of(source, dtype, wants_gradient, stays_on_cpu(tensor))
            if self.trial.keeps_offsets and tensor.numel():
                # A smaller one that leaves the alignment as it is.
                offset = int(packed.source.storage_offset())
                packed.offset = offset and (offset - 1) % _LARGEST_OFFSET + 1
            self.packed.append(packed)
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
        step, trial = self.step, self.trial
        values = msgpack.packb([step.cpp_values, weights], default=self._encode_other)
        # Only a libtorch tensor can be a lazy view.
        packed = self.packed if case.project.libtorch else [each.resolved() for each in self.packed]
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
            "tensors": [tensor.fields(case.policy.may_be_large) for tensor in packed],
            **settings,
        }
        if case.port:
            head |= {"folder": str(case.port.folder), "spool": spool.folder()}
        if case.policy.poisons_memory:
            head["is_poisoned"] = True
        if probe := trial.probe:
            head |= _settings_of(probe)
        for name in ("is_conj", "is_neg"):
            if lazy := [n for n, tensor in enumerate(packed) if getattr(tensor, name)]:
                head[name] = lazy
        if case.project.cuda_files:
            head["lends_device_memory"] = True
        # Encoding the values is what finds their tensors, so they are packed first, and apart.
        return b"".join([_PAIR, msgpack.packb(head, unicode_errors="surrogateescape"), values])


def _settings_of(probe: Probe) -> dict[str, Any]:
    settings: dict[str, Any] = {"is_probe": True, "cotangents": probe.cotangents}
    if probe.is_second_order:
        settings["twice"] = True
    if probe.keeps_results:
        settings["keeps_results"] = True
    if probe.threads:
        settings["threads"] = probe.threads
    return settings


class TensorIndex(int):
    """Stands for one of a request's tensors."""


def decode_request(request: bytes) -> tuple[dict[str, Any], Any, Any]:
    """Its settings, its values and its weights."""

    def extension(code: int, data: bytes) -> Any:
        if code == _TENSOR_INDEX:
            return TensorIndex(*struct.unpack(">I", data))
        names, items = unpack(data)
        return NamedItems(tuple(names.split(",")), items)

    def unpack(data: bytes) -> Any:
        return msgpack.unpackb(
            data,
            ext_hook=extension,
            use_list=False,  # so that a pair can be a key
            strict_map_key=False,
            unicode_errors="surrogateescape",
        )

    settings, (values, weights) = unpack(request)
    return settings, values, weights


def may_draw_otherwise(case: Case, arguments: Arguments, device: str) -> bool:
    """One seed fills tensors of different layouts with different numbers, and both are right."""
    if case.policy.is_hand_written:
        return True
    is_fused = case.checks.fuses_dropout and device != "cpu"
    return is_fused or not arguments.is_contiguous


def _extension(code: int, data: bytes) -> Any:
    if code == _SNAPSHOT:
        return Snapshot(data)
    if code == _SPOOLED:
        return Snapshot.spooled(data)
    if code == _BLOCK:
        whole = _unpack(data)
        return Block(whole.data, whole.file)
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
        unicode_errors="surrogateescape",  # a std::string may hold any bytes
    )


def observation_of(fields: dict[str, Any]) -> Observation:
    for name in fields.keys() & _TEXTS:
        fields[name] = (
            fields[name].encode(errors="surrogateescape").decode(errors="backslashreplace")
        )
    return Observation(**fields)


def decode_response(response: bytes) -> Observation:
    observation = observation_of(_unpack(response))
    if observation.fault is not None:
        raise CaseError(observation.fault)
    return observation
