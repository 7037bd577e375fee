"""The safetensors file of one recorded case. docs/formats.md describes it."""

from __future__ import annotations

import hashlib
import json
import math
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Any

import msgpack
import numpy as np
import safetensors.torch
import torch

from parity.core.model.errors import ParityError
from parity.core.values.crossing import NamedItems
from parity.core.values.snapshot import Array, Snapshot, dtype_code, dtype_of_code
from parity.core.values.tensors import is_float8
from parity.core.values.wire import TensorIndex
from parity.judge.budget import Allowance

FORMAT = 1
ANYTHING = {"any": True}


def _text(text: str) -> Any:
    data = text.encode(errors="surrogateescape")
    return text if data.decode(errors="replace") == text else {"text": data.hex()}


def _hash(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:20]


class CaseFile:
    """Collects a case's tensors, and turns its values into JSON that refers to them."""

    def __init__(self) -> None:
        self._tensors: dict[str, torch.Tensor] = {}

    def store(self, data: bytes, dtype: torch.dtype) -> str:
        """Adds a tensor and returns its name. Equal ones are stored once, complex ones as pairs."""
        name = _hash(bytes([dtype_code(dtype)]) + data)
        if name not in self._tensors:
            raw = torch.frombuffer(bytearray(data), dtype=torch.uint8) if data else torch.empty(0)
            self._tensors[name] = (
                raw.view(dtype.to_real()) if data and not is_float8(dtype) else raw
            )
        return name

    def argument(self, fields: list[Any]) -> list[Any]:
        """Takes a tensor's fields in a request, and moves its storage into the file."""
        code, sizes, strides, wants_gradient, storage, *rest = fields
        data = Path(storage).read_bytes() if isinstance(storage, str) else storage
        stored = {"storage": self.store(data, dtype_of_code(code))}
        return [code, sizes, strides, wants_gradient, stored, *rest]

    def plain(self, value: Any) -> Any:
        """What JSON cannot say becomes an object, whose first key tells its kind."""
        if isinstance(value, TensorIndex):
            return {"argument": int(value)}
        if isinstance(value, NamedItems):
            return {"tuple": self.plain(value.items), "names": ",".join(value.names)}
        if isinstance(value, dict):
            return {"map": [self.plain(part) for pair in value.items() for part in pair]}
        if isinstance(value, list | tuple):
            return list(map(self.plain, value))
        if isinstance(value, float) and not math.isfinite(value):
            return {"float": str(value)}
        if isinstance(value, bytes):
            return {"bytes": value.hex()}
        assert not isinstance(value, msgpack.ExtType)
        return _text(value) if isinstance(value, str) else value

    def number(self, value: float, allowance: Allowance) -> dict[str, Any]:
        """Describes an expected float."""
        budget = min(allowance.of_a_number, sys.float_info.max)
        described = {"number": self.plain(value), "budget": budget}
        if allowance.unstable is not None and allowance.unstable.any():
            described["is_unstable"] = True
        return described

    def tensor(self, value: Snapshot | list[float], allowance: Allowance | None) -> dict[str, Any]:
        """Describes an expected tensor, or a list that is judged as one."""
        if isinstance(value, list):
            snapshot = Snapshot.of(torch.tensor(value, dtype=torch.float64))
        else:
            snapshot = value
        described: dict[str, Any] = {
            "tensor": self.store(bytes(snapshot.contents()), snapshot.dtype),
            "dtype": dtype_code(snapshot.dtype),
            "sizes": snapshot.shape,
        }
        if isinstance(value, list):
            described["is_list"] = True
        if snapshot.is_sparse:
            described["is_sparse"] = True
        if allowance:
            described |= self._allowance(allowance)
        return described

    def _flags(self, flags: Array) -> str:
        return self.store(np.packbits(flags, bitorder="little").tobytes(), torch.uint8)

    def _allowance(self, allowance: Allowance) -> dict[str, Any]:
        dtype = torch.float64 if allowance.noise.itemsize == 8 else torch.float32
        described: dict[str, Any] = {
            "noise": self.store(allowance.noise.astype(f"f{dtype.itemsize}").tobytes(), dtype),
            "noise_dtype": dtype_code(dtype),
            "worst": allowance.worst,
        }
        if (moves := allowance.moves) is not None:
            described["moved"] = int(moves.sum())
            if moves.any() and not moves.all():
                described["moves"] = self._flags(moves)
        if allowance.unstable is not None and allowance.unstable.any():
            described["unstable"] = self._flags(allowance.unstable)
        if allowance.pooling:
            described["pooling"] = asdict(allowance.pooling)
        if (limits := allowance.limits) is not None:
            described["limits"] = self.store(limits.astype(f"f{dtype.itemsize}").tobytes(), dtype)
        if allowance.part:
            described["part"] = allowance.part
        return described

    def save(self, path: Path, description: dict[str, Any]) -> None:
        whole = json.dumps({"format": FORMAT, **description}, ensure_ascii=False, allow_nan=False)
        covered = whole.removesuffix("}")
        text = f'{covered}, "checksum": "{_hash(covered.encode())}"}}'
        try:
            # One key, because several would be written in a random order.
            safetensors.torch.save_file(self._tensors, path, {"torch-parity": text})
        except (OSError, safetensors.SafetensorError) as error:
            raise ParityError(f"{path} cannot be written: {error}") from error
