"""Reads what the emulator of kernels has found. cpp/emulator/hazards.cpp is the other end."""

from __future__ import annotations

from functools import lru_cache

from parity.core.model.errors import Unsupported
from parity.core.model.mismatch import Hazard
from parity.core.system.source_lines import own_lines_of_each

_NO_LINE = "a line that is not known"


@lru_cache(maxsize=64)  # a failure that is being shrunk comes again and again
def _lines_of(library: str, _identity: object, *stacks: str) -> tuple[str, ...]:
    frames = [[(library, int(offset)) for offset in stack.split()] for stack in stacks]
    return tuple(next(iter(lines), "") for lines in own_lines_of_each(frames))


def hazard_in(report: str, library: str, identity: object) -> Hazard:
    """Raises Unsupported for what the stand-in cannot run.

    `identity` tells two libraries apart that have had the same path.
    """
    kind, *text, first, second = report.split("\n")
    line, other_line = _lines_of(library, identity, first, second)
    if kind == "unsupported":
        raise Unsupported(" ".join(text), line or _NO_LINE)
    return Hazard(kind, " ".join(text), line, other_line)
