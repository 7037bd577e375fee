"""Which Python values can cross to C++ or be compared with its answers, and in what form."""

from __future__ import annotations

import dataclasses
import enum
import os
from collections.abc import Iterable, Iterator, Mapping, Set
from itertools import islice
from typing import Any

import numpy as np
import torch

from parity.core.model.errors import AbsentInCpp, CaseError
from parity.core.values.placement import on_cpu
from parity.core.values.snapshot import DTYPE_CODES, MAX_BYTES, Snapshot, dtype_code
from parity.core.values.tensors import field_names, is_numeric_array, leaves_in

MAX_DEPTH, MAX_ITEMS = 64, 1_000_000
_INTEGERS = range(-(1 << 63), 1 << 64)
_LONGEST_PATH = 120


class Single(float):
    """A C++ `float`, which is only as precise as float32."""


class Block(Snapshot):
    """A long sequence of numbers from C++, which is compared as a tensor."""

    __slots__ = ()


class Struct(dict[str, Any]):
    """The fields of a C++ struct, in their order."""


@dataclasses.dataclass(frozen=True)
class NamedItems:
    """A named tuple on its way to C++, which may take it as a struct or as a tuple."""

    names: tuple[str, ...]
    items: list[Any]


class _Refused(Exception):
    def __init__(self, reason: str, error: type[Exception] = CaseError) -> None:
        self.reason = reason
        self.error = error
        self.path = ""


def _checked_tensor(tensor: torch.Tensor, is_argument: bool) -> torch.Tensor:
    if tensor.is_nested or tensor.is_meta or (is_argument and tensor.layout != torch.strided):
        raise _Refused("is a tensor that is not dense")
    if tensor.dtype not in DTYPE_CODES:
        raise _Refused(f"is a tensor of {tensor.dtype}")
    if tensor.numel() * tensor.element_size() >= MAX_BYTES:
        raise _Refused("is a tensor of 2 GB or more")
    return tensor


def _as_block(numbers: Any, like: Block) -> torch.Tensor | None:
    """Floats take the coarser of the two sides' precisions. None if they are not all numbers."""
    if not isinstance(numbers, torch.Tensor):
        if not all(isinstance(item, int | float) for item in numbers):
            return None
        return _as_block(torch.from_numpy(np.asarray(numbers)), like)
    is_coarser = like.dtype.is_floating_point and like.dtype.itemsize < numbers.dtype.itemsize
    return numbers.to(like.dtype) if is_coarser and numbers.is_floating_point() else numbers


def _as_sequence(tensor: torch.Tensor, like: list[Any]) -> Any:
    is_flat = not (like and isinstance(like[0], list))
    return (tensor.flatten() if is_flat else tensor).tolist()


def _from_bytes(data: bytes | bytearray, like: Any) -> Any:
    if not isinstance(like, list | Snapshot):
        return data.decode(errors="surrogateescape")
    is_signed = isinstance(like, list) and any(isinstance(n, int) and n < 0 for n in like)
    return np.frombuffer(data, np.int8 if is_signed else np.uint8)


class _Walk:
    def __init__(self, is_argument: bool) -> None:
        self._is_argument = is_argument
        self._room = MAX_ITEMS
        self._open: list[int] = []

    def plain(self, value: Any, like: Any) -> Any:
        if isinstance(value, enum.Enum):
            return self.plain(value.value, like)
        if isinstance(value, np.generic) and not isinstance(item := value.item(), np.generic):
            return self.plain(item, like)
        if isinstance(value, int) and self._is_argument and int(value) not in _INTEGERS:
            raise _Refused("is an integer of more than 64 bits", AbsentInCpp)
        if isinstance(value, str) and not value.isascii():
            try:
                value.encode()
            except UnicodeEncodeError:
                raise _Refused("is a string with a lone surrogate") from None
        if value is None or isinstance(value, int | float | str):
            return value
        if isinstance(value, bytes) and self._is_argument:
            return value
        if isinstance(value, bytearray) and self._is_argument:
            value = np.frombuffer(value, np.uint8)
        elif isinstance(value, bytes | bytearray):
            value = _from_bytes(value, like)
            if isinstance(value, str):
                return value
        if is_numeric_array(value):
            value = on_cpu(torch.from_numpy(value.copy("K")))
        if isinstance(like, Block) and isinstance(value, torch.Tensor | list | tuple | range):
            value = value if (block := _as_block(value, like)) is None else block
        if isinstance(value, torch.Tensor):
            tensor = _checked_tensor(value, self._is_argument)
            is_numbers = isinstance(like, list) and not any(leaves_in(like, Snapshot))
            return self.plain(_as_sequence(tensor, like), like) if is_numbers else tensor
        if isinstance(value, torch.nn.Module) and not self._is_argument:
            return self.plain(dict(value.state_dict()), like)
        if isinstance(value, torch.dtype):
            return dtype_code(value)
        if isinstance(value, torch.device | os.PathLike):
            return str(value)
        if id(value) in self._open:
            raise _Refused("contains itself")
        if len(self._open) == MAX_DEPTH:
            raise _Refused(f"is nested more than {MAX_DEPTH} deep")
        self._open.append(id(value))
        container = self._container(value, like)
        self._open.pop()
        return container

    def _container(self, value: Any, like: Any) -> Any:
        names = field_names(value)
        if isinstance(value, Mapping):
            # An output of `transformers` that holds one tensor stands for that tensor.
            if names and len(value) == 1 and isinstance(like, Snapshot):
                return self.plain(next(iter(value.values())), like)
            return self._mapping(value, like, "[{!r}]")
        is_unrelated = isinstance(like, Struct) and like.keys().isdisjoint(names)
        if names and (
            (isinstance(like, dict) and not is_unrelated) or not isinstance(value, tuple)
        ):
            return self._mapping({name: getattr(value, name) for name in names}, like, ".{}")
        # From torch.return_types, whose names a port need not know.
        if (
            isinstance(like, dict)
            and hasattr(value, "n_fields")
            and like.keys() & value.__match_args__
        ):
            return self._mapping(dict(zip(value.__match_args__, value, strict=True)), like, ".{}")
        if isinstance(like, Struct) and isinstance(value, tuple | list) and len(value) == len(like):
            return self._mapping(dict(zip(like, value, strict=True)), like, ".{}")
        if isinstance(value, Set):
            return self._set(value, like)
        is_consumable = isinstance(value, Iterator) and not self._is_argument
        if not (isinstance(value, tuple | list | range) or is_consumable):
            raise _Refused(
                f"is of type {type(value).__name__}, not a tensor, number, string or container"
            )
        items = self._sequence(value, like)
        return NamedItems(names, items) if names and self._is_argument else items

    def _taken(self, items: Iterable[Any]) -> list[Any]:
        taken = list(islice(items, self._room + 1))
        self._room -= len(taken)
        if self._room < 0:
            raise _Refused(f"makes it more than {MAX_ITEMS:,} items in all")
        return taken

    def _part(self, item: Any, like: Any, form: str, key: Any) -> Any:
        try:
            return self.plain(item, like)
        except _Refused as refused:
            refused.path = form.format(key) + refused.path
            raise

    def _sequence(self, items: Iterable[Any], like: Any) -> list[Any]:
        likes = like if isinstance(like, list) else ()
        return [
            self._part(item, likes[index] if index < len(likes) else None, "[{}]", index)
            for index, item in enumerate(self._taken(items))
        ]

    def _set(self, items: Set[Any], like: Any) -> list[Any]:
        places = (
            {repr(item): place for place, item in enumerate(like)} if isinstance(like, list) else {}
        )
        return sorted(
            self._sequence(items, None),
            key=lambda item: (places.get(repr(item), len(places)), repr(item)),
        )

    def _key(self, key: Any) -> Any:
        if isinstance(key, tuple):
            return tuple(map(self._key, key))
        if isinstance(plain := self.plain(key, None), int | float | str):
            return plain
        raise _Refused(f"has a {type(key).__name__} as a key")

    def _mapping(self, mapping: Mapping[Any, Any], like: Any, form: str) -> dict[Any, Any]:
        likes = like if isinstance(like, dict) else {}
        plain = {}
        for key, item in self._taken(mapping.items()):
            plain_key = self._key(key)
            plain[plain_key] = self._part(item, likes.get(plain_key), form, key)
        # In C++'s order, because a tensor's place in the output decides its cotangent.
        return {key: plain[key] for key in likes if key in plain} | plain


def _plain(value: Any, like: Any, path: str, is_argument: bool) -> Any:
    try:
        return _Walk(is_argument).plain(value, like)
    except _Refused as refused:
        path += refused.path
        path = path if len(path) <= _LONGEST_PATH else f"{path[:_LONGEST_PATH]}..."
        message = f"{path} cannot cross between Python and C++: it {refused.reason}."
        raise refused.error(message) from None


def plain_argument(value: Any, path: str) -> Any:
    """Raises CaseError or AbsentInCpp, with the path of what cannot cross."""
    if type(value) is float or (type(value) is int and value in _INTEGERS):
        return value
    return _plain(value, None, path, is_argument=True)


def plain_result(value: Any, like: Any = None, path: str = "Python's result") -> Any:
    """Lists, dicts, tensors and scalars, in the form of C++'s answer `like` where that fits."""
    if type(value) in (int, float):
        return value
    return _plain(value, like, path, is_argument=False)
