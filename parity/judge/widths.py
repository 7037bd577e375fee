"""How large the error of one operator may be. Every measure of noise starts from these widths."""

from __future__ import annotations

import math
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from parity.core.model.precision import Precision
from parity.core.values.snapshot import Array

# A plain loop over n terms is off by about this many eps, times the root of n.
_WIDTH_OF_A_SUM = 0.75
_SHORTEST_LOOP = 256  # terms, below which that rule holds for any values
_WORST_LOOP = 10  # times that rule: a loop that loses more is numerically poor
_LEAST_BITS_OF_A_SUM = 32
_PEAK_OF_A_BLOCK = 5  # twice the largest of 32 normal values


@cache
def of_operator(precision: Precision, dtype: torch.dtype, terms: int) -> float:
    """Returns the width as a share of a value. Sums of narrower numbers are taken in float32."""
    summed_in = dtype if torch.finfo(dtype).bits >= _LEAST_BITS_OF_A_SUM else torch.float32
    eps = max(torch.finfo(summed_in).eps, min(precision.eps, torch.finfo(torch.float32).eps))
    return max(precision.eps * precision.width, eps * _WIDTH_OF_A_SUM * math.sqrt(terms))


def is_plain(values: Any, precision: Precision) -> Any:
    """Marks small whole numbers and halves, such as counts and ties, which no program rounds."""
    return ((values * 2) % 1 == 0) & (abs(values) <= 1 / (32 * precision.eps))


@np.errstate(all="ignore")
def of_a_loop(terms: Array, dims: Any) -> Array | None:
    """Measures a plain loop over each sum, and returns the width that covers what it loses.

    It loses more than chance would have it where terms repeat, or are small beside the total.
    """
    dims = tuple(range(terms.ndim)) if dims is None else np.atleast_1d(dims).tolist()
    count = math.prod(terms.shape[dim] for dim in dims) if terms.ndim else 1
    if count < _SHORTEST_LOOP or terms.dtype != np.float32 or not terms.size:
        return None
    rows = np.moveaxis(terms, dims, range(-len(dims), 0)).reshape(-1, count)
    lost = abs(np.add.accumulate(rows, 1)[:, -1] / rows.sum(1, dtype=np.float64) - 1)
    by_chance = _WIDTH_OF_A_SUM * math.sqrt(count) * np.finfo(np.float32).eps
    # Errors that are spread over a width have a deviation of about a quarter of it.
    width: Array = np.minimum(4 * np.nan_to_num(lost), _WORST_LOOP * by_chance)
    return width


def of_int8(tensor: Tensor, precision: Precision) -> float:
    """Returns the step of a quantized tensor, as a share of the size of its elements."""
    least, most = map(float, tensor.aminmax())
    size = float(torch.linalg.vector_norm(tensor)) / math.sqrt(tensor.numel())
    peak = max(-least, most) / size if 0 < size < math.inf else 1
    return precision.eps * (min(peak, _PEAK_OF_A_BLOCK) if precision.block else peak)


def scales_of(tensor: Tensor, block: int) -> Tensor:
    """Returns the largest value that shares an int8 scale with each element.

    A port's blocks may lie another way or be larger, so a block counts twice.
    """
    sizes = tensor.abs().nan_to_num(0, 0)
    if not (sizes.numel() and sizes.dim()):
        return sizes
    largest = sizes.amax()
    if not block:
        return largest * (sizes > 0)
    is_transposed = sizes.dim() > 1 and tensor.stride(-2) == 1
    rows = sizes.mT if is_transposed else sizes
    length = rows.shape[-1]
    blocks = torch.nn.functional.pad(rows, (0, -length % block)).unflatten(-1, (-1, block))
    scales = (2 * blocks.amax(-1, True)).clamp_max(largest).expand_as(blocks).flatten(-2)
    scales = scales[..., :length] * (rows > 0)
    in_place: Tensor = scales.mT if is_transposed else scales
    return in_place
