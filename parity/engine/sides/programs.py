"""Watches how the programs end that a port written in Python starts."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from subprocess import Popen
from typing import Any
from unittest.mock import patch

# With these statuses, a program succeeds or refuses its input. A crash or a panic has another.
_ORDERLY = 0, 1, 2


@contextmanager
def crashed_programs() -> Iterator[list[int]]:
    """Fills the list with the status of each one that crashes, however the port then reports it."""
    statuses: list[int] = []
    usual = Popen.wait

    def wait(process: Popen[Any], timeout: float | None = None) -> Any:
        if (status := usual(process, timeout)) not in _ORDERLY:
            statuses.append(status)
        return status

    with patch.object(Popen, "wait", wait):
        yield statuses
