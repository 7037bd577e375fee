"""What one side saw in one step, with every tensor as a snapshot."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from parity.values.snapshot import Snapshot


@dataclass(slots=True)
class Observation:
    output: Any = None
    error: str | None = None
    backward_error: str | None = None
    drew: bool = False  # random numbers
    # One for each tensor passed.
    arguments: Sequence[Snapshot] = ()
    input_grad: Sequence[Snapshot | None] = ()
    param_grad: Mapping[str, Snapshot | None] = field(default_factory=dict)
    parameters: Mapping[str, Snapshot] = field(default_factory=dict)
    buffers: Mapping[str, Snapshot] = field(default_factory=dict)
    # Only from C++: it has no way to say the call, or the harness failed.
    absent: str | None = None
    fault: str | None = None
    # Only from C++, on request: the tensors that its operators saw, each with its maker's name.
    operators: Sequence[tuple[str, Snapshot]] = ()
    # Only from Python, for invariants: the output in its own types.
    original: Any = field(default=None, compare=False)

    @property
    def raised(self) -> bool:
        return self.error is not None or self.backward_error is not None
