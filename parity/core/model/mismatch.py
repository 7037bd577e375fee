"""One way in which two observations differ. parity/report/wording.py puts it into words."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal

from parity.core.model.errors import SideName, WorkerLost
from parity.core.model.notes import Note
from parity.core.model.result import Aspect

# The field of an observation, and the keys that lead from it to a value.
Path = tuple[Any, ...]


@dataclass(frozen=True)
class Inexact:
    """Floating-point values that are not equal. The rounding budget has yet to decide."""


@dataclass(frozen=True)
class Values:
    """Elements that differ, in tensors or lists of one shape and dtype."""

    count: int
    shape: tuple[int, ...]
    worst: int  # its flat index
    python: Any
    cpp: Any
    is_double: bool = False


@dataclass(frozen=True)
class Unequal:
    """Two plain values, or values of other types or shapes."""

    python: Any
    cpp: Any


@dataclass(frozen=True)
class OneSided:
    side: SideName
    has: Literal["item", "parameter", "buffer", "change", "gradient", "gradients", "cpu"]


@dataclass(frozen=True)
class Raised:
    side: SideName
    message: str


@dataclass(frozen=True)
class LocalError:
    """How far a value lies from what Python makes of the inputs that C++ had, in shares of it."""

    error: float
    rounding: float  # could explain this much


@dataclass(frozen=True)
class Hazard:
    """What a kernel does that a GPU may hide, such as a race. The values then say nothing."""

    kind: str
    text: str
    line: str
    other_line: str = ""  # of the second thread


@dataclass(frozen=True)
class Blame:
    """Where a port goes wrong."""

    layer: str
    reason: str
    python_line: str = ""
    cpp_line: str = ""
    change: Any = (
        None  # to Python, after which this place agrees: a parity.ports.locate.changes.Change
    )


@dataclass(frozen=True)
class Mismatch:
    aspect: Aspect
    where: str
    fact: Inexact | Values | Unequal | OneSided | Raised | WorkerLost | Note | LocalError | Hazard
    path: Path = ()  # set when the forms agree, and only the values differ
    budgets: float | None = None  # of rounding, that it used
    tolerances: tuple[float, float] | None = None  # (rtol, atol), if the user's were applied
    blame: Blame | None = None
    hints: tuple[Note, ...] = ()
    is_tie: bool = False  # both sides' indices pick equal values

    @property
    def is_of_gradient(self) -> bool:
        return self.aspect in ("input_grad", "param_grad")
