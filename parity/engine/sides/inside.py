"""What a port that is written in Python may call: `parity.weights_file` and `parity.tap`."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from parity.core.model.errors import CaseError
from parity.core.values.snapshot import Snapshot


@dataclass
class Offer:
    """The weights that a port may take while it makes its object."""

    path: str | None
    was_asked: bool = False


Taps = list[tuple[str, Snapshot]]  # each with its label

# These are no context variables, since a port may call from threads of its own.
_offers: list[Offer] = []
_sinks: list[Taps] = []


@contextmanager
def offering(path: str | None) -> Iterator[Offer]:
    _offers.append(Offer(path))
    try:
        yield _offers[-1]
    finally:
        _offers.pop()


@contextmanager
def tapping() -> Iterator[Taps]:
    _sinks.append([])
    try:
        yield _sinks[-1]
    finally:
        _sinks.pop()


def weights_file() -> str:
    """Returns the path of the original's weights, while a Python `cpp` makes its object.

    The case's `export` has written that file, or else it is a safetensors file of the state_dict.
    It lasts as long as the object.
    """
    if _offers:
        _offers[-1].was_asked = True
        if path := _offers[-1].path:
            return path
    raise CaseError(
        "parity.weights_file() works only while the `cpp` of a module or a trace makes its object."
    )


def tap(values: Any, label: str = "tap") -> None:
    """Shows a tensor or an array of a Python `cpp`, so that a fault can be laid on its layer.

    The label stands for the line of C++. Outside a check, this does nothing.
    """
    if _sinks:
        tensor = values if torch.is_tensor(values) else torch.from_numpy(np.array(values))
        _sinks[-1].append((str(label), Snapshot.of(tensor)))
