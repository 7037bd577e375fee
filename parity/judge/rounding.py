"""Tells rounding from a difference, by how far Python itself is from a run in float64."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any, Literal

import numpy as np
import torch

from parity.judge.compare import TOLERANCES, are_close, scale_of, widened
from parity.values.snapshot import Array, Snapshot

# How many times Python's own rounding error the C++ side may show.
ROUNDING_MARGIN = 10
# Past this share of the largest value, the float64 run took another path, and excuses nothing.
LARGEST_ROUNDING = 1e-2
# A gradient is a long sum. Python's order of summing may be much luckier than C++'s.
_LEAST_GRADIENT_ROUNDING = 1e-5
# Rounding seldom makes one side this many times worse in a given place; a fault does in many.
_FAR_WORSE, _FEWEST_PLACES = 100, 16
# Of a call's largest value. A jitter that crosses a kink or breaks a tie changes far more.
_LARGEST_CANCELLATION = 1e-9


def _wide_parts(*snapshots: Snapshot) -> Iterator[Iterator[Array]]:
    return (map(widened, part) for part in zip(*(s.parts() for s in snapshots), strict=True))


def _noise(python: Snapshot, exact: Any) -> tuple[float, float] | None:
    """Python's absolute error beyond the last digits of a value, and the largest value."""
    if not (
        isinstance(exact, Snapshot) and python.dtype in TOLERANCES and exact.shape == python.shape
    ):
        return None
    rtol, noise, largest = TOLERANCES[python.dtype][0], 0.0, 0.0
    for ours, truth in _wide_parts(python, exact):
        finite = np.isfinite(ours - truth)
        noise = (abs(ours - truth) - rtol * abs(truth)).max(initial=noise, where=finite)
        largest = abs(truth).max(initial=largest, where=finite)
    return noise, largest


def _is_worse_throughout(
    python: Snapshot, cpp: Snapshot, exact: Snapshot, rtol: float, atol: float
) -> bool:
    """Over the whole tensor or a column, where noise elsewhere would otherwise cover for it."""
    size, width = math.prod(python.shape), python.shape[-1] if python.shape else 1
    counts, start = np.zeros(width, np.int64), 0
    for ours, theirs, truth in _wide_parts(python, cpp, exact):
        is_worse = abs(theirs - truth) > atol + rtol * abs(truth) + _FAR_WORSE * abs(ours - truth)
        counts += np.bincount((start + np.flatnonzero(is_worse)) % width, minlength=width)
        start += len(ours)
    rows = size // width
    in_a_column = rows >= _FEWEST_PLACES and counts.max() >= rows / 2
    return bool(in_a_column or (size >= _FEWEST_PLACES and counts.sum() >= size / 4))


@np.errstate(all="ignore")
def is_rounding(
    python: Any,
    cpp: Any,
    exact: Any,
    role: Literal["output", "gradient", "other"] = "other",
    coarsest: torch.dtype | None = None,
) -> bool:
    """Whether C++ is about as close to `exact` as Python's own value is.

    `coarsest` is the least precise dtype that went into it.
    """
    if isinstance(python, float):
        # A number that the second run changes was computed from tensors.
        return (
            isinstance(exact, float)
            and 0 < abs(python - exact) <= LARGEST_ROUNDING * abs(exact)
            and (
                abs(cpp - exact)
                <= ROUNDING_MARGIN * abs(python - exact) + TOLERANCES[torch.float32][0] * abs(exact)
            )
        )
    if not (measured := _noise(python, exact)):
        return False
    (noise, largest), (rtol, atol) = measured, TOLERANCES[python.dtype]
    # With so few digits, Python is often exact by luck.
    coarse = TOLERANCES[coarsest or python.dtype][0]
    least = max(coarse, rtol) * largest / 2 if coarse > rtol or python.dtype.itemsize == 2 else 0
    if noise > LARGEST_ROUNDING * largest + atol + least:
        return False
    if role == "gradient" and python.dtype == torch.float32:
        least = _LEAST_GRADIENT_ROUNDING * largest
    if role == "output":
        atol *= scale_of(largest)
        if not least and _is_worse_throughout(python, cpp, exact, rtol, atol):
            return False
    bound = atol + ROUNDING_MARGIN * max(noise, least)
    return all(
        (are_close(theirs, ours, rtol, atol) | are_close(theirs, truth, rtol, bound)).all()
        for ours, theirs, truth in _wide_parts(python, cpp, exact)
    )


@np.errstate(all="ignore")
def is_ill_conditioned(
    python: Any, cpp: Any, exact: Any, role: str, coarsest: torch.dtype | None
) -> bool:
    """Whether low precision has ruined Python's own value."""
    # In 16 bits, rounding often puts a value on the other side of a kink.
    if role == "gradient" and coarsest and coarsest.itemsize == 2:
        return True
    if not (isinstance(python, Snapshot) and (measured := _noise(python, exact))):
        return False
    (noise, largest), is_ruined = measured, False
    for ours, theirs, truth in _wide_parts(python, cpp, exact):
        overflows = np.isfinite(ours) != np.isfinite(truth)
        is_ruined |= overflows.any() or noise > LARGEST_ROUNDING * largest
        bound = ROUNDING_MARGIN * max(noise, LARGEST_ROUNDING * largest)
        # An overflow excuses its own place, and no other.
        if not (overflows | are_close(theirs, truth, 0, bound)).all():
            return False
    return python.dtype != exact.dtype and bool(is_ruined)


@np.errstate(all="ignore")
def is_cancellation(python: Any, cpp: Any, jittered: Any, role: str, largest: float) -> bool:
    """Whether a float64 gradient is only what rounding has left of large terms that cancel.

    `largest` is the largest value that the call gave.
    """
    if role != "gradient" or python.dtype != torch.float64:
        return False
    noise, _ = _noise(python, jittered) or (0, 0)
    rtol, atol = TOLERANCES[python.dtype]
    return 0 < noise <= _LARGEST_CANCELLATION * largest and all(
        # A value that the jitter left alone, and that stands clear of the noise, is no such rest.
        (
            are_close(theirs, ours, rtol, atol)
            | are_close(theirs, ours, rtol, ROUNDING_MARGIN * noise)
            & ((abs(other - ours) > rtol * abs(ours)) | (abs(ours) < noise / ROUNDING_MARGIN))
        ).all()
        for ours, theirs, other in _wide_parts(python, cpp, jittered)
    )
