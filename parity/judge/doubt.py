"""What an excuse works on: the outcomes in doubt, and a way to run their Python side again."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import Any, Protocol, runtime_checkable

from parity.core.model.observation import Observation, Outcome

# Outcomes by their indices in the trial.
Doubts = Mapping[int, Outcome]
# Given a step's index, what surrounds the original's own code in that step.
Around = Callable[[int], AbstractContextManager[Any]]


def plainly(_: int) -> AbstractContextManager[None]:
    return nullcontext()


@runtime_checkable
class ChangesArguments(Protocol):
    """What surrounds a step may also give the original other arguments."""

    def arguments_for(self, original: Any, given: Any) -> Any:
        """Returns what to pass to that function or object in the place of the given arguments."""


class Replay(Protocol):
    def __call__(
        self,
        indices: Collection[int],
        around: Around = plainly,
        reseed: int = 0,
        backward: bool = True,
    ) -> Iterator[tuple[int, Observation]]:
        """Runs a new Python side, and gives those steps in order. It stops short if it fails."""
