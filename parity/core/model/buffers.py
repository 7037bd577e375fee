"""What the buffers of a call are for. The original says it, by what it reads and writes."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from parity.core.model.mismatch import Path
from parity.core.model.notes import Note

# An argument of Python's call: its index, or its keyword.
Parameter = int | str


@dataclass(frozen=True)
class Uses:
    """What the original has done with its arguments, which are known by their positions in C++."""

    unread: Collection[int] = ()  # what they held before the call was not looked at
    written: Collection[int] = ()
    # The argument that a result is itself, by the path of that result in the output.
    returned: Mapping[Path, int] = field(default_factory=dict)


@dataclass(frozen=True)
class Roles:
    """How the buffers that C++ may write to are judged. Paths lead into an observation."""

    results: Mapping[Path, Path] = field(default_factory=dict)  # the buffer that holds each result
    scratch: Sequence[Path] = ()  # not compared
    outputs: Sequence[Parameter] = ()  # which C++ has to fill, whatever they held
    names: Mapping[Path, str] = field(default_factory=dict)  # of the outputs, by where they count
    hints: Mapping[Path, Note] = field(default_factory=dict)  # in case that result differs
    notes: tuple[Note, ...] = ()
    # Floats that the original updates, and that hold only zeros. Those hide `=` for `+=`.
    zeroed: Sequence[Parameter] = ()
