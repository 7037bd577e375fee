"""The dtype that a value is judged in. A plain number is a double, whatever it was computed in."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from contextlib import nullcontext
from typing import Any

import numpy as np
import torch

from parity.core.model.observation import Outcome
from parity.core.model.precision import of_dtype
from parity.core.values.crossing import Single
from parity.core.values.snapshot import Snapshot
from parity.core.values.tensors import is_float8, is_inexact, leaves_in, map_leaves
from parity.judge.doubt import Replay
from parity.judge.noise import Key

_NUDGE = 1e-3  # as a share of an input


def _fits_float32(value: Any) -> bool:
    """A whole number fits by chance, such as one that a port has cut short."""
    numbers = np.array(value, np.float64)
    with np.errstate(all="ignore"):
        return bool((numbers.astype(np.float32) == numbers).all() and (numbers % 1).any())


def dtype_of(python: Any, cpp: Any) -> torch.dtype:
    """Tells it from the two values alone. float8 is computed in float32, and rounded at the end."""
    if isinstance(python, Snapshot):
        return torch.float32 if is_float8(python.dtype) else python.dtype.to_real()
    is_single = isinstance(cpp[0] if isinstance(cpp, list) else cpp, Single)
    # Where both fit, they may just be short numbers.
    was_rounded = _fits_float32(cpp) and not _fits_float32(python)
    return torch.float32 if is_single or was_rounded else torch.float64


def numbers_in(dtypes: Iterable[torch.dtype]) -> torch.dtype:
    """Returns the dtype in which a port with such results computes its plain numbers."""
    return torch.float64 if torch.float64 in dtypes else torch.float32


def _is_narrow(value: Any) -> bool:
    if isinstance(value, torch.Tensor):
        return is_inexact(value.dtype) and value.dtype.to_real() != torch.float64
    return isinstance(value, np.ndarray) and value.dtype in (np.float16, np.float32, np.complex64)


def _has_narrow_inputs(outcome: Outcome) -> bool:
    given = outcome.step.named_arguments() if outcome.step else {}
    return any(map(_is_narrow, leaves_in(given, torch.Tensor | np.ndarray)))  # type: ignore[arg-type]


class _NudgedInputs(nullcontext[None]):
    """Surrounds a step, and moves its inputs of 32 bits or fewer."""

    def arguments_for(self, original: Any, given: Any) -> Any:
        return map_leaves(given, self._nudged)

    def _nudged(self, value: Any) -> Any:
        if not _is_narrow(value):
            return value
        factors = np.array(1 + _NUDGE * np.random.default_rng(0).uniform(0, 2, tuple(value.shape)))
        if isinstance(value, np.ndarray):
            return (value * factors).astype(value.dtype)
        return (value.detach() * torch.from_numpy(factors).to(value.device, torch.float32)).to(
            value
        )


def _moves_in_float32(value: Any, nudged: Any) -> bool:
    if np.shape(value) != np.shape(nudged) or nudged is None:
        return False
    single = of_dtype(torch.float32)
    moved, size = (np.abs(each).max() for each in (np.subtract(nudged, value), value))
    return bool(moved > single.least_unseen * single.eps * size)


def dtypes_of(
    outcomes: Mapping[int, Outcome], pairs: Mapping[Key, tuple[Any, Any]], replay: Replay
) -> dict[Key, torch.dtype]:
    """A double that is computed from float32 inputs may have been computed in float32.

    One that only stands beside them, or hardly depends on them, is a double.
    """
    dtypes = {key: dtype_of(*pair) for key, pair in pairs.items()}
    unsure = [
        key
        for key, (python, _) in pairs.items()
        if dtypes[key] == torch.float64 and not isinstance(python, Snapshot)
        if _has_narrow_inputs(outcomes[key[0]])
    ]
    if not unsure:
        return dtypes
    indices = {index for index, _ in unsure}
    nudged = dict(replay(indices, lambda _: _NudgedInputs(), backward=False))
    for index, path in unsure:
        if index in nudged and _moves_in_float32(pairs[index, path][0], nudged[index].at(path)):
            dtypes[index, path] = torch.float32
    return dtypes
