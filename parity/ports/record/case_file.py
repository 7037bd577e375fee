"""The safetensors file of one recorded case. docs/formats.md describes it."""

from __future__ import annotations

import hashlib
import json
import math
from pathlib import Path
from typing import Any

import msgpack
import safetensors.torch
import torch

from parity.core.values.crossing import NamedItems
from parity.core.values.snapshot import Snapshot, dtype_code, dtype_of_code
from parity.core.values.wire import TensorIndex
from parity.judge.budget import Allowance

FORMAT = 1
ANYTHING = {"any": True}


def _text(text: str) -> Any:
    data = text.encode(errors="surrogateescape")
    return text if data.decode(errors="replace") == text else {"text": data.hex()}


class CaseFile:
    def __init__(self) -> None:
        self._tensors: dict[str, torch.Tensor] = {}

    def store(self, data: bytes, dtype: torch.dtype) -> str:
        """Its name in the file. Equal tensors are stored once, and complex ones as pairs."""
        name = hashlib.sha256(bytes([dtype_code(dtype)]) + data).hexdigest()[:20]
        if name not in self._tensors:
            raw = torch.frombuffer(bytearray(data), dtype=torch.uint8) if data else torch.empty(0)
            self._tensors[name] = raw.view(dtype.to_real()) if data else raw
        return name

    def argument(self, fields: list[Any]) -> list[Any]:
        """`fields` are a tensor's in a request."""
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
        return {"number": self.plain(value), "budget": self.plain(allowance.of_a_number)}

    def tensor(self, value: Snapshot | list[float], allowance: Allowance | None) -> dict[str, Any]:
        is_list = isinstance(value, list)
        snapshot = (
            Snapshot.of(torch.tensor(value, dtype=torch.float64))
            if isinstance(value, list)
            else value
        )
        described: dict[str, Any] = {
            "tensor": self.store(bytes(snapshot.contents()), snapshot.dtype),
            "dtype": dtype_code(snapshot.dtype),
            "sizes": snapshot.shape,
        }
        described |= {"is_list": True} if is_list else {}
        described |= {"is_sparse": True} if snapshot.is_sparse else {}
        if allowance:
            dtype = torch.float64 if allowance.noise.itemsize == 8 else torch.float32
            noise = self.store(allowance.noise.astype(f"f{dtype.itemsize}").tobytes(), dtype)
            described |= {
                "noise": noise,
                "noise_dtype": dtype_code(dtype),
                "worst": allowance.worst,
            }
            described |= {} if allowance.moved is None else {"moved": allowance.moved}
        return described

    def save(self, path: Path, description: dict[str, Any]) -> None:
        text = json.dumps({"format": FORMAT, **description}, ensure_ascii=False, allow_nan=False)
        # One key, because several would be written in a random order.
        safetensors.torch.save_file(self._tensors, path, {"torch-parity": text})
