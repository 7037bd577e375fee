"""A tensor's contents at one moment, in the bytes that both sides produce."""

from __future__ import annotations

import ctypes
import math
import os
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from parity.core.model.errors import CaseError
from parity.core.values.spool import LARGEST_IN_MEMORY, SpoolFile
from parity.core.values.tensors import is_float8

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
    torch.float8_e5m2: 23,
    torch.float8_e4m3fn: 24,
    torch.float8_e5m2fnuz: 25,
    torch.float8_e4m3fnuz: 26,
    torch.uint16: 27,
    torch.uint32: 28,
    torch.uint64: 29,
    torch.float8_e8m0fnu: 44,
}
_DTYPES = {code: dtype for dtype, code in DTYPE_CODES.items()}
_HEADER = struct.Struct("4q")
MAX_BYTES = 1 << 31
_READ = 0x100
_view_of = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.c_ssize_t, ctypes.c_int)(
    ("PyMemoryView_FromMemory", ctypes.pythonapi)
)
_PART = 1 << 20  # elements

Array = np.ndarray[Any, Any]


def dtype_code(dtype: torch.dtype) -> int:
    if dtype not in DTYPE_CODES:
        raise CaseError(f"A tensor of {dtype} cannot cross between Python and C++.")
    return DTYPE_CODES[dtype]


def dtype_of_code(code: int) -> torch.dtype:
    if code not in _DTYPES:
        raise CaseError(f"C++ has a tensor of c10::ScalarType {code}, which cannot cross.")
    return _DTYPES[code]


def dtype_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


_NUMPY_DTYPES = {
    dtype: np.dtype(dtype_name(dtype))
    for dtype in DTYPE_CODES.keys() - {torch.bfloat16, torch.complex32}
    if not is_float8(dtype)
}


def raw_bytes(tensor: torch.Tensor, elements: int) -> memoryview:
    """The storage of a tensor on the CPU, from its first element on, while the tensor lives."""
    size = elements * tensor.element_size()
    if size >= MAX_BYTES:
        raise CaseError("A tensor of 2 GB or more cannot cross between Python and C++.")
    view: memoryview = _view_of(tensor.data_ptr(), size, _READ) if size else memoryview(b"")
    return view


def dense_on_cpu(tensor: torch.Tensor) -> torch.Tensor:
    if tensor.is_nested or tensor.is_meta:
        raise CaseError("A nested or meta tensor cannot be compared.")
    dense = tensor.detach().to_dense() if tensor.layout != torch.strided else tensor
    if not (dense.is_cpu and dense.is_contiguous()) or dense.is_complex() or dense.is_neg():
        dense = dense.detach().cpu().resolve_conj().resolve_neg().contiguous()
    # autograd's zero tensors have no storage
    return dense if dense.data_ptr() else torch.zeros(dense.shape, dtype=dense.dtype)


def _flat_tensor(elements: bytes | memoryview, dtype: torch.dtype) -> torch.Tensor:
    if not elements:
        return torch.empty(0, dtype=dtype)
    return torch.frombuffer(bytearray(elements), dtype=dtype)


@dataclass(frozen=True, slots=True)
class Snapshot:
    """Equal bytes mean equal tensors, which settles most comparisons at once."""

    data: bytes  # the header, then the elements unless they are in the file
    file: SpoolFile | None = None

    @classmethod
    def of(cls, tensor: torch.Tensor, *, may_spool: bool = False) -> Snapshot:
        dense, is_sparse = dense_on_cpu(tensor), tensor.layout != torch.strided
        place = 1 if tensor.is_cpu else -(tensor.device.index or 0)
        fields = (dtype_code(dense.dtype), is_sparse, place, dense.dim(), *dense.shape)
        header, elements = struct.pack(f"{len(fields)}q", *fields), raw_bytes(dense, dense.numel())
        if may_spool and len(elements) > LARGEST_IN_MEMORY:
            return cls(header, SpoolFile.holding(elements))
        return cls(header + elements)

    @classmethod
    def spooled(cls, header_and_path: bytes) -> Snapshot:
        header = cls(header_and_path).header
        return cls(header, SpoolFile(os.fsdecode(header_and_path[len(header) :])))

    def placed_as(self, other: Snapshot) -> Snapshot:
        """For a value that was worked out on the CPU from one that may have been elsewhere."""
        dtype, is_sparse, _, rank = _HEADER.unpack_from(self.data)
        header = _HEADER.pack(dtype, is_sparse, _HEADER.unpack_from(other.data)[2], rank)
        return Snapshot(header + self.data[_HEADER.size :], self.file)

    @property
    def dtype(self) -> torch.dtype:
        return dtype_of_code(_HEADER.unpack_from(self.data)[0])

    @property
    def is_sparse(self) -> bool:
        return bool(_HEADER.unpack_from(self.data)[1])

    @property
    def is_cpu(self) -> bool:
        return self.device_index < 0

    @property
    def device_index(self) -> int:
        return -int(_HEADER.unpack_from(self.data)[2])

    @property
    def shape(self) -> tuple[int, ...]:
        rank = _HEADER.unpack_from(self.data)[3]
        return struct.unpack_from(f"{rank}q", self.data, _HEADER.size)

    @property
    def header(self) -> bytes:
        return self.data[: _HEADER.size + 8 * _HEADER.unpack_from(self.data)[3]]

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def contents(self) -> bytes | memoryview:
        return self.file.read() if self.file else memoryview(self.data)[len(self.header) :]

    def _as_array(self, elements: bytes | memoryview) -> Array:
        if (dtype := self.dtype) in _NUMPY_DTYPES:
            return np.frombuffer(elements, _NUMPY_DTYPES[dtype])
        wider = torch.complex64 if dtype.is_complex else torch.float32
        return _flat_tensor(elements, dtype).to(wider).numpy()

    def elements(self) -> Array:
        """Flat and read-only. On small arrays numpy is several times faster than torch."""
        return self._as_array(self.contents())

    def parts(self) -> Iterator[Array]:
        """The elements, in pieces small enough to compute with, and of whole rows if they fit."""
        if not self.file:
            yield self.elements()
        else:
            size = _PART // self.shape[-1] * self.shape[-1] or _PART
            yield from map(self._as_array, self.file.chunks(size * self.dtype.itemsize))

    def tensor(self) -> torch.Tensor:
        return _flat_tensor(self.contents(), self.dtype).view(self.shape)

    def __str__(self) -> str:
        form = f"{dtype_name(self.dtype)}{list(self.shape)}"
        return f"sparse {form}" if self.is_sparse else form
