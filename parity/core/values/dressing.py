"""Gives a result back the types that Python returned, for the user's invariants and `normalize`."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
import torch

from parity.core.values.crossing import plain_result
from parity.core.values.snapshot import Snapshot
from parity.core.values.tensors import field_names, map_leaves, with_fields


def _numbers(plain: Any, original: Any, as_arrays: bool) -> Any:
    """None unless the two sides hold them in containers of different kinds."""
    if isinstance(original, bytes | bytearray) and isinstance(plain, str):
        return plain.encode(errors="surrogateescape")
    is_array = isinstance(original, np.ndarray) and as_arrays
    if isinstance(plain, Snapshot) and isinstance(original, list | tuple | range):
        return plain.tensor().tolist()
    if isinstance(plain, Snapshot) and is_array:
        return plain.elements().reshape(plain.shape).copy()
    if isinstance(plain, list) and (is_array or isinstance(original, torch.Tensor)):
        array = np.array(plain)
        array = array.reshape(original.shape) if array.size == np.prod(original.shape) else array
        return array if is_array else torch.tensor(array).to(original.dtype)
    return None


def dressed(plain: Any, original: Any, as_arrays: bool = False) -> Any:
    """Either side's result in the types of Python's, with tensors in place of snapshots."""
    names, dress = field_names(original), partial(dressed, as_arrays=as_arrays)
    if (numbers := _numbers(plain, original, as_arrays)) is not None:
        return numbers
    if (
        isinstance(original, tuple | list)
        and isinstance(plain, dict)
        and plain.keys().isdisjoint(names)
    ):
        plain = list(plain.values())
    if isinstance(original, tuple) and isinstance(plain, list) and 0 < len(names) == len(plain):
        plain = dict(zip(names, plain, strict=True))
    if isinstance(plain, dict) and isinstance(original, Mapping):
        return {key: dress(item, original.get(key)) for key, item in plain.items()}
    if isinstance(plain, dict) and names and plain.keys() >= set(names):
        return with_fields(original, {n: dress(plain[n], getattr(original, n)) for n in names})
    if (
        isinstance(plain, list)
        and isinstance(original, tuple | list)
        and len(plain) == len(original)
    ):
        return list(map(dress, plain, original))
    return map_leaves(plain, lambda leaf: leaf.tensor() if isinstance(leaf, Snapshot) else leaf)


def normalized(normalize: Callable[[Any], Any], plain: Any, original: Any) -> Any:
    result = plain_result(
        normalize(dressed(plain, original, True)), path="What `normalize` returns"
    )
    return map_leaves(
        result, lambda leaf: Snapshot.of(leaf, may_spool=True) if torch.is_tensor(leaf) else leaf
    )
