"""The status of a case. Nothing else decides it."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal

from parity.core.model.errors import AbsentInCpp, BuildError, WorkerLost
from parity.core.model.notes import Doubt, Note
from parity.core.model.result import Status, Waiver

Harm = Literal["timeout", "crash", "differ"]
_WORST_FIRST: tuple[Harm, ...] = ("timeout", "crash", "differ")


@dataclass(frozen=True)
class Failure:
    """A call with a finding that no excuse has marked."""

    harm: Harm
    check: Waiver | None = None  # None for one of the case's own calls, which nothing waives


@dataclass(frozen=True)
class Grounds:
    """All that a status rests on."""

    faults: Collection[Failure] = ()
    doubts: Collection[Note] = ()
    allow: Collection[Waiver] = ()
    has_inexpressible_call: bool = False
    stopped_by: Exception | None = None  # before the case's own calls had ended


def harm_of(lost: WorkerLost | None) -> Harm:
    if lost is None:
        return "differ"
    return "timeout" if lost.timed_out else "crash"


def waiver_of(doubt: Note) -> Waiver:
    return "stale" if doubt.topic is Doubt.STALE_LIBRARY else "unproven"


def _status_after(error: Exception) -> Status:
    match error:
        case WorkerLost():
            return harm_of(error)
        case AbsentInCpp():
            return "absent"
        case BuildError():
            return "build_error"
    return "error"


def verdict(grounds: Grounds) -> Status:
    """A case that is `unproven` stays so when that is waived, since it has not shown agreement."""
    if grounds.stopped_by:
        return _status_after(grounds.stopped_by)
    harms = {fault.harm for fault in grounds.faults if fault.check not in grounds.allow}
    if harms:
        return min(harms, key=_WORST_FIRST.index)
    if grounds.has_inexpressible_call:
        return "absent"
    return "unproven" if grounds.doubts else "agree"


def missing_waivers(grounds: Grounds) -> list[Waiver]:
    """The names that `allow` lacks for the case to pass. There are none if no name would help."""
    if grounds.has_inexpressible_call or any(fault.check is None for fault in grounds.faults):
        return []
    names = {fault.check for fault in grounds.faults if fault.check}
    names.update(map(waiver_of, grounds.doubts))
    return sorted(names.difference(grounds.allow))
