"""What one side saw in one step, and what came of comparing it with the other's."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from parity.core.model.buffers import Roles, Uses
from parity.core.model.case import Step
from parity.core.model.errors import WorkerLost
from parity.core.model.findings import Findings
from parity.core.model.mismatch import Hazard, Mismatch, Path
from parity.core.model.notes import Note
from parity.core.model.result import Excuse, Layer

if TYPE_CHECKING:
    from parity.core.values.snapshot import Snapshot

CONSTRUCTION = -1  # its index among the steps of a trial
BY_TORCH = "<torch>"  # for `raised_in`: no check of the port's own has raised the error
# Among `operators`: what `parity_tap` was given, and the table of all that one place has stored.
TAP, STORE = "parity_tap", "parity_store"
# A tensor's address, the bytes of one element, its sizes and its strides.
Place = tuple[int, int, Sequence[int], Sequence[int]]


@dataclass(slots=True)
class Observation:
    """Every tensor in it is a snapshot."""

    output: Any = None
    error: str | None = None
    backward_error: str | None = None
    # Of either error, where it is known: the file whose own check raised it.
    raised_in: str = field(default="", compare=False)
    # One for each tensor passed.
    arguments: Sequence[Snapshot] = ()
    input_grad: Sequence[Snapshot | None] = ()
    # A port's other arguments after the call, by their positions in C++, if they can change.
    written: Mapping[int, Any] = field(default_factory=dict)
    param_grad: Mapping[str, Snapshot | None] = field(default_factory=dict)
    parameters: Mapping[str, Snapshot] = field(default_factory=dict)
    buffers: Mapping[str, Snapshot] = field(default_factory=dict)
    generators: Sequence[Snapshot] = ()  # their states after the call, if it drew from them
    # Only from C++: the operator, shape and strides of each draw of random numbers.
    draws: Sequence[Any] = field(default=(), compare=False)
    # Only from C++: it has no way to say the call, or the harness failed.
    absent: str | None = None
    fault: str | None = None
    # Only from C++, on request: the tensors that its operators saw, as in cpp/src/recorder.h.
    operators: Sequence[tuple[str, Snapshot, Sequence[float], Any]] = ()
    is_differentiable: bool = field(default=False, compare=False)  # by its output's own claim
    # In a probe: where the results, the arguments and the results of the call before lie.
    places: Sequence[Sequence[Place | None]] = field(default=(), compare=False)
    # Only from C++ that took raw buffers: an argument, and the bytes written before and after it.
    overruns: Sequence[tuple[str, int, int]] = field(default=(), compare=False)
    took_pointers: bool = field(default=False, compare=False)  # which have no length
    # Only from kernels on the stand-in: their first fault, as C++ reports it and with its lines.
    hazard_report: str = field(default="", compare=False)
    hazard: Hazard | None = field(default=None, compare=False)
    # Only from a module in Python: it calls a pybind11 function, which autograd may not follow.
    calls_an_extension: bool = field(default=False, compare=False)
    # Only in a probe: the backward pass has changed the gradient that it was given.
    spoils_gradient: bool = field(default=False, compare=False)
    # Only from an exported model, as in cpp/include/parity/call.h.
    runtime: str = field(default="", compare=False)
    is_flat: bool = field(default=False, compare=False)
    # The output as the call returned it, alone in a tuple, if `output` has been adapted since.
    returned: tuple[Any] | None = field(default=None, compare=False)
    # The positions of the arguments that a port may fill, what its original does with them, and
    # how the port's are therefore judged.
    writable: Sequence[int] = field(default=(), compare=False)
    uses: Uses = field(default=Uses(), compare=False)
    roles: Roles = field(default=Roles(), compare=False)
    # Only from Python: whether it raised a TypeError; for the user, the output in its own types.
    is_ill_typed: bool = field(default=False, compare=False)
    calls_backward: bool = field(default=False, compare=False)  # itself, down to its arguments
    has_typo: bool = field(default=False, compare=False)  # it uses a name that does not exist
    original: Any = field(default=None, compare=False)

    @property
    def raised(self) -> bool:
        return self.error is not None or self.backward_error is not None

    @property
    def raw_output(self) -> Any:
        return self.returned[0] if self.returned else self.output

    def adapt(self, output: Any) -> None:
        self.returned, self.output = (self.raw_output,), output

    @property
    def drew(self) -> bool:
        return bool(self.generators)

    def at(self, path: Path) -> Any:
        """None if it has no such value."""
        try:
            value = getattr(self, path[0])
            for key in path[1:]:
                value = value[key]
        except (LookupError, TypeError):
            return None
        return value


Answer = Observation | WorkerLost


@dataclass(slots=True)
class Outcome:
    step: Step | None  # None for the construction
    python: Observation
    cpp: Observation | None = None  # None if a side was lost
    index: int = CONSTRUCTION
    lost: WorkerLost | None = None
    findings: Findings = field(default_factory=Findings)
    # How large a fault rounding could have hidden, as a share of the values, by their aspect.
    hidden: Mapping[str, float] = field(default_factory=dict)
    notes: tuple[Note, ...] = ()
    is_retried: bool = False  # another run of the same step counts in its place
    # Of a construction: the buffers in which the copy replaced a constant of C++'s own.
    replaced: tuple[Mismatch, ...] = ()
    layers: tuple[Layer, ...] = ()
    weight_bytes: int = 0  # of what a construction has made
    curves: tuple[Sequence[float | None], ...] = ()  # of a trace's numbers, in Python and in C++

    @property
    def mismatches(self) -> tuple[Mismatch, ...]:
        """Those that nothing has excused."""
        return self.findings.standing

    @property
    def excuses(self) -> set[Excuse]:
        return {excuse for _, excuse in self.findings.excused}

    @property
    def has_fault(self) -> bool:
        return bool(self.lost or self.mismatches)

    @property
    def has_hazard(self) -> bool:
        """Whether a kernel has done what a GPU may hide. It then has a line, and no values."""
        return bool(self.cpp and self.cpp.hazard)

    @property
    def is_conclusive(self) -> bool:
        return "random_draws" not in self.excuses

    @property
    def is_in_step(self) -> bool:
        """Whether the two objects can still be in the same state."""
        cpp = self.cpp
        return bool(
            cpp and cpp.absent is None and (cpp.error is None) == (self.python.error is None)
        )
