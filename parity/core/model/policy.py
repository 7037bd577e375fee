"""All that the engine does differently for a user's port and for libtorch."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from parity.core.model.case import Case
    from parity.engine.examination import Examination, Plan
    from parity.engine.trial import Locate


@dataclass(frozen=True)
class Policy:
    # C++ was written by hand, after the original. So its results are brought into Python's forms,
    # it may draw other random numbers, and a typo in the original is no refusal that it can share.
    is_hand_written: bool = False
    # A function may keep a state, which a replay between two of its calls would change.
    may_keep_state: bool = False
    # Its calls may be many and its tensors huge, so neither is held longer than it must be.
    may_be_large: bool = False
    # C++ finds new and freed memory filled with values that spoil a result which reads them.
    poisons_memory: bool = False
    # One side may refuse in the first call what the other refuses in the constructor.
    may_refuse_late: bool = False
    # The checks that follow the case's own calls.
    plan: Callable[[Case], Plan] | None = None
    # These two only explain: the first each trial that differs, the second a case that does.
    make_locator: Callable[[], Locate] | None = None
    explain: Callable[[Examination], None] | None = None


LIBTORCH = Policy(may_refuse_late=True)
