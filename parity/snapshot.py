"""A tensor's contents at one moment, in the bytes that both sides produce."""

from __future__ import annotations

import ctypes
import struct
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from parity.errors import CaseError

# c10::ScalarType's numbers, which PyTorch keeps fixed for the sake of saved files.
DTYPE_CODES = {
    torch.uint8: 0,
    torch.int8: 1,
    torch.int16: 2,
    torch.int32: 3,
    torch.int64: 4,
    torch.float16: 5,
    torch.float32: 6,
    torch.float64: 7,
    torch.complex32: 8,
    torch.complex64: 9,
    torch.complex128: 10,
    torch.bool: 11,
    torch.bfloat16: 15,
    torch.uint16: 27,
    torch.uint32: 28,
    torch.uint64: 29,
}
_DTYPES = {code: dtype for dtype, code in DTYPE_CODES.items()}
_HEADER = struct.Struct("4q")
_MAX_BYTES = 1 << 31


def dtype_code(dtype: torch.dtype) -> int:
    if dtype not in DTYPE_CODES:
        raise CaseError(f"A tensor of {dtype} cannot cross between Python and C++.")
    return DTYPE_CODES[dtype]


def dtype_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


_NUMPY_DTYPES = {
    dtype: np.dtype(dtype_name(dtype))
    for dtype in DTYPE_CODES.keys() - {torch.bfloat16, torch.complex32}
}


def raw_bytes(tensor: torch.Tensor, elements: int) -> bytes:
    """The storage of a tensor on the CPU, from its first element on."""
    size = elements * tensor.element_size()
    if size >= _MAX_BYTES:
        raise CaseError("A tensor of 2 GB or more cannot cross between Python and C++.")
    return ctypes.string_at(tensor.data_ptr(), size) if size else b""


@dataclass(frozen=True, slots=True)
class Snapshot:
    """Equal bytes mean equal tensors, which settles most comparisons at once."""

    data: bytes

    @classmethod
    def of(cls, tensor: torch.Tensor) -> Snapshot:
        if tensor.is_nested or tensor.is_meta:
            raise CaseError("A nested or meta tensor cannot be compared.")
        is_sparse = tensor.layout != torch.strided
        dense = tensor.detach().to_dense() if is_sparse else tensor
        if not (dense.is_cpu and dense.is_contiguous()) or dense.is_complex() or dense.is_neg():
            dense = dense.detach().cpu().resolve_conj().resolve_neg().contiguous()
        if not dense.data_ptr():  # autograd's zero tensors have no storage
            dense = torch.zeros(dense.shape, dtype=dense.dtype)
        fields = (dtype_code(dense.dtype), is_sparse, tensor.is_cpu, dense.dim(), *dense.shape)
        return cls(struct.pack(f"{len(fields)}q", *fields) + raw_bytes(dense, dense.numel()))

    @property
    def dtype(self) -> torch.dtype:
        code = _HEADER.unpack_from(self.data)[0]
        if code not in _DTYPES:
            raise CaseError(f"C++ returned a tensor of c10::ScalarType {code}, which cannot cross.")
        return _DTYPES[code]

    @property
    def is_sparse(self) -> bool:
        return bool(_HEADER.unpack_from(self.data)[1])

    @property
    def is_cpu(self) -> bool:
        return bool(_HEADER.unpack_from(self.data)[2])

    @property
    def shape(self) -> tuple[int, ...]:
        rank = _HEADER.unpack_from(self.data)[3]
        return struct.unpack_from(f"{rank}q", self.data, _HEADER.size)

    @property
    def header(self) -> bytes:
        return self.data[: _HEADER.size + 8 * _HEADER.unpack_from(self.data)[3]]

    def elements(self) -> np.ndarray[Any, Any]:
        """Flat and read-only. On small arrays numpy is several times faster than torch."""
        if (dtype := self.dtype) in _NUMPY_DTYPES:
            return np.frombuffer(self.data, _NUMPY_DTYPES[dtype], offset=len(self.header))
        return (
            self.tensor().to(torch.complex64 if dtype.is_complex else torch.float32).numpy().ravel()
        )

    def tensor(self) -> torch.Tensor:
        shape = self.shape
        elements = bytearray(memoryview(self.data)[len(self.header) :])
        if not elements:
            return torch.empty(shape, dtype=self.dtype)
        return torch.frombuffer(elements, dtype=self.dtype).view(shape)

    def __str__(self) -> str:
        return f"{'sparse ' * self.is_sparse}{dtype_name(self.dtype)}{list(self.shape)}"
