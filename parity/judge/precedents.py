"""Spares a derived call the measuring of values that an earlier call has shown to be rounding."""

from __future__ import annotations

import zlib
from collections.abc import Hashable
from typing import Any

from parity.core.model.mismatch import Inexact, Mismatch
from parity.core.model.observation import Outcome
from parity.core.values.snapshot import Snapshot

_MOST = 100_000


def _digest(value: Any) -> Hashable:
    if not isinstance(value, Snapshot):
        return tuple(value) if isinstance(value, list) else value
    checksum = zlib.crc32(value.data)
    if value.file:
        for chunk in value.file.chunks():
            checksum = zlib.crc32(chunk, checksum)
    return checksum


def _key(outcome: Outcome, mismatch: Mismatch) -> Hashable:
    assert outcome.cpp
    path = mismatch.path
    return path, _digest(outcome.python.at(path)), _digest(outcome.cpp.at(path))


class Precedents:
    """The pairs of values, one of each side, that were within their budget in one case."""

    def __init__(self) -> None:
        self._pairs: set[Hashable] = set()

    def remember(self, outcome: Outcome) -> None:
        for mismatch, excuse in outcome.findings.excused:
            if excuse == "rounding" and len(self._pairs) < _MOST:
                self._pairs.add(_key(outcome, mismatch))

    def apply(self, outcome: Outcome) -> None:
        inexact = [m for m in outcome.mismatches if isinstance(m.fact, Inexact)]
        outcome.findings.excuse("rounding", [m for m in inexact if _key(outcome, m) in self._pairs])
