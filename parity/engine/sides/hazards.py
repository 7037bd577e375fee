"""Reads what the emulator of kernels has found. cpp/emulator/hazards.cpp is the other end."""

from __future__ import annotations

from functools import lru_cache

from parity.core.model.errors import Unsupported
from parity.core.model.mismatch import Hazard
from parity.core.system.source_lines import own_lines_of_each

_NO_LINE = "a line that is not known"


@lru_cache(maxsize=64)  # a failure that is being shrunk comes again and again
def _lines_of(library: str, _identity: object, kind: str, *stacks: str) -> tuple[str, str]:
    frames = [[(library, int(offset)) for offset in stack.split()] for stack in stacks]
    first, second = own_lines_of_each(frames)
    # Two calls of one helper are told apart by their callers.
    apart = (pair for pair in zip(first, second, strict=False) if pair[0] != pair[1])
    innermost = next(iter(first), ""), next(iter(second), "")
    return innermost if kind == "race" else next(apart, innermost)


def hazard_in(report: str, library: str, identity: object) -> Hazard:
    """Raises Unsupported for what the stand-in cannot run.

    `identity` tells two libraries apart that have had the same path.
    """
    kind, *text, first, second = report.split("\n")
    line, other_line = _lines_of(library, identity, kind, first, second)
    if kind == "unsupported":
        raise Unsupported(" ".join(text), line or _NO_LINE)
    return Hazard(kind, " ".join(text), line, other_line)
