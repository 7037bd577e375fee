"""How exactly a program computes: in a dtype, or as its author declares with `precision=`."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cache
from typing import Literal

import torch

_COARSEST_ERROR = 0.1
_INT8_BLOCK = 32  # the fewest elements that commonly share a scale


@dataclass(frozen=True)
class Precision:
    """`format` rounds each value, `operation` each result, and `int8` the factors of a product."""

    kind: Literal["format", "operation", "int8"]
    spelling: str  # as a user writes it
    eps: float  # the step between two values, as a share of their size or of their scale
    width: float  # of the error of one operator, in eps
    # The least noise of a value, in eps of its size: where runs have measured the noise, and where
    # it comes from arithmetic that they cannot see.
    least_seen: float
    least_unseen: float
    tiny: float = 0  # smaller values have fewer digits
    block: int = 0  # the int8 values that share a scale, if not the whole tensor

    @property
    def is_narrow(self) -> bool:
        """Tells whether rounding comes so near to faults that no margin can be spared."""
        return self.eps >= torch.finfo(torch.float16).eps

    def grades(self) -> tuple[Precision, ...]:
        """Returns the ways to compute in this precision, from the most exact to the least."""
        return (replace(self, block=_INT8_BLOCK), self) if self.kind == "int8" else (self,)


INT8 = Precision("int8", "torch.int8", 1 / 127, 1, 0.35, 0.7)


@cache
def of_dtype(dtype: torch.dtype) -> Precision:
    """With 32 bits or more, there is room for a port that takes many operations for one."""
    info = torch.finfo(dtype)
    if info.bits <= 16:
        return Precision("format", str(dtype), info.eps, 1, 0.35, 0.7, info.tiny)
    least = (2, 8) if info.bits == 32 else (256, 8192)
    return Precision("format", str(dtype), info.eps, 4, *least, info.tiny)


def of_error(error: float) -> Precision:
    """An error of that size may have either sign, so the step is twice as large."""
    return Precision("operation", f"{error:g}", 2 * error, 1, 0.35, 0.7)


def coarser(dtype: torch.dtype, declared: Precision | None) -> Precision:
    own = of_dtype(dtype)
    if declared and declared.eps * declared.width > own.eps * own.width:
        return declared
    return own


def declared_as(given: object) -> Precision | None:
    """Reads the keyword `precision`."""
    if given is None:
        return None
    if given is torch.int8:
        return INT8
    if isinstance(given, torch.dtype) and given.is_floating_point:
        return of_dtype(given)
    if isinstance(given, float) and 0 < given <= _COARSEST_ERROR:
        return of_error(given)
    raise ValueError(
        "`precision` must be a floating dtype, torch.int8, or a relative error above 0 and up to "
        f"{_COARSEST_ERROR}, not {given!r:.80}."
    )
