"""What the executor asks of a side, and what only some sides can do."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

import torch

from parity.core.model.case import Case, Trial
from parity.core.model.errors import WorkerLost
from parity.core.model.notes import Note
from parity.core.model.observation import Answer, Observation
from parity.core.model.reach import Followed, Reached
from parity.core.system.forks import in_fork
from parity.core.values.snapshot import Snapshot
from parity.core.values.wire import Arguments


class Side(Protocol):
    """Runs one trial."""

    def construct(self) -> Answer: ...

    def step(self, index: int, arguments: Arguments) -> Answer: ...

    def close(self) -> None: ...


@runtime_checkable
class HoldsWeights(Side, Protocol):
    """After its construction, it can list, read and load a module's tensors by name."""

    def describe(self) -> Mapping[str, Any] | None:
        """As cpp/src/module_state.cpp does. None if the object is no module."""

    def read(self, *, buffers_only: bool = False) -> Mapping[str, Snapshot]: ...

    def read_training(self) -> Mapping[str, Mapping[str, Any]]:
        """As cpp/include/parity/training.h does. Empty unless the module is a member."""

    def load(self, weights: Mapping[str, torch.Tensor]) -> None: ...


@runtime_checkable
class TakesWeights(Protocol):
    """Before its construction, which then finds them in parity::weights() or weights_file()."""

    def give(self, weights: Mapping[str, torch.Tensor | str]) -> None:
        """A string is the name of an earlier tensor that this one is tied to."""

    def give_file(self, path: str) -> None: ...


@runtime_checkable
class MayTakeFile(Protocol):
    """A port in Python, of which only its construction shows whether it wants the weights file."""

    has_taken_the_file: bool

    def offer_file(self, path: str | None, files: ExitStack) -> None:
        """Before the construction. It closes `files` when its object is gone."""


@runtime_checkable
class Records(Protocol):
    def recorded_step(
        self, index: int, arguments: Arguments, sizes: Sequence[int], backward: bool
    ) -> Answer:
        """With each tensor of these sizes that an operator saw."""

    def lines_of(self, stack: Any) -> Iterator[str]:
        """Each `file:line` of the user's own in the stack of such a tensor, innermost first."""


@runtime_checkable
class Follows(Protocol):
    """A traced side, which keeps the blocks of code that run."""

    def start_following(self) -> Followed: ...

    def reached(self) -> Reached:
        """What has run since the last time."""

    def work_so_far(self) -> int: ...


@dataclass(frozen=True)
class Backend:
    """Makes the side that Python is compared with."""

    device: str
    side: Callable[[Case, Trial], Side]
    # Runs Python where a crash costs nothing, for at most so many seconds.
    in_fork: Callable[[Callable[[], Any], float], Any] = in_fork
    # Gives the side the time of a whole case again. If told so, it starts a new process too.
    renew: Callable[[bool], None] = lambda restart: None
    # What torch.library.opcheck finds in a port that is an operator, given one of its trials.
    opcheck: Callable[[Case, Trial], Sequence[Note] | WorkerLost] = lambda case, trial: ()
    # Makes the same side in a build that records its stores, which may have to be compiled first.
    traced: Callable[[Case, Trial], Side] | None = None
    runs_kernels: bool = False  # on the stand-in, where the one build is traced too


def observed(answer: Answer | None) -> Observation | None:
    return answer if isinstance(answer, Observation) else None
