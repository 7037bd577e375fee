"""Says what has diverged in a training loop, in the order in which a step uses it."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from typing import Any

import torch

from parity.core.values.snapshot import Snapshot
from parity.ports.locate.relations import relation
from parity.ports.locate.stream import distance

TrainingState = Mapping[str, Mapping[str, Any]]
_OPTIONS = ("lr", "weight_decay", "betas", "eps", "momentum")
_STATE = ("momentum_buffer", "exp_avg", "exp_avg_sq", "square_avg", "sum")
_REMEDIES = {"gradient": "; is zero_grad, clipping or a scaling of the loss missing or different?"}


def _shown(option: Any) -> str:
    return f"{option:.6g}" if isinstance(option, int | float) else str(tuple(option))


def _how_options_differ(ours: Any, theirs: Any) -> str:
    pairs = zip(ours, theirs, strict=True) if isinstance(theirs, list) else [(ours, theirs)]
    is_same = isinstance(ours, Snapshot) or all(math.isclose(*pair, rel_tol=1e-6) for pair in pairs)
    return "" if is_same else f"Python {_shown(ours)}, C++ {_shown(theirs)}"


def _how_tensors_differ(ours: Snapshot, theirs: Snapshot, largest: float) -> str:
    """Describes a difference, unless C++ has cleared the tensor or it is tiny enough to be
    rounding.
    """
    python, cpp = ours.tensor(), theirs.tensor()
    if python.shape != cpp.shape or not cpp.any() or float(python.norm()) <= 1e-3 * largest:
        return ""
    if (error := distance(python, cpp)) < math.sqrt(torch.finfo(python.dtype).eps):
        return ""
    return relation(python, cpp) or f"C++ is off by {error:.2g} of its size"


def partings(python: TrainingState, cpp: TrainingState) -> Iterator[str]:
    """Describes each kind of divergence once, for the first parameter that shows it."""
    for kind in ("gradient", *_OPTIONS, *_STATE):
        pairs: dict[str, Any] = {
            name: (python[name].get(kind), own.get(kind))
            for name, own in cpp.items()
            if name in python
        }
        pairs = {name: pair for name, pair in pairs.items() if None not in pair}
        sizes = (ours.tensor().norm() for ours, _ in pairs.values() if isinstance(ours, Snapshot))
        largest = float(max(sizes, default=0))
        found = {
            name: _how_options_differ(ours, theirs)
            if kind in _OPTIONS
            else _how_tensors_differ(ours, theirs, largest)
            for name, (ours, theirs) in pairs.items()
        }
        if names := [name for name, how in found.items() if how]:
            more = f" and {len(names) - 1} more" if len(names) > 1 else ""
            yield f"the {kind} of {names[0]}{more}: {found[names[0]]}{_REMEDIES.get(kind, '')}"
