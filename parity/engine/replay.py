"""Runs the Python side of a trial again, with no other side."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace

from parity.core.model.case import Case, Trial
from parity.core.model.errors import CaseError
from parity.core.model.observation import CONSTRUCTION, Observation
from parity.core.values.seeding import isolated
from parity.engine.sides.accelerator import running_on
from parity.engine.sides.original import Original
from parity.engine.sides.pairing import Weight
from parity.engine.sides.python import PythonSide
from parity.judge.doubt import Around, plainly


def python_side(
    case: Case,
    trial: Trial,
    device: str,
    around: Around = plainly,
    reseed: int = 0,
    weights: Sequence[Weight] | None = None,
) -> PythonSide:
    if case.policy.is_hand_written and trial.construction:
        return Original(case, trial, device, around, reseed, weights)
    return PythonSide(case, trial, device, around, reseed)


@dataclass(frozen=True)
class Replayer:
    """A `Replay`. `likes` holds what the other side saw in each step, whose form Python takes."""

    case: Case
    trial: Trial
    device: str
    weights: Sequence[Weight] = ()
    likes: Mapping[int, Observation | None] = field(default_factory=dict)

    def __call__(
        self,
        indices: Collection[int],
        around: Around = plainly,
        reseed: int = 0,
        backward: bool = True,
    ) -> Iterator[tuple[int, Observation]]:
        side = python_side(self.case, self.trial, self.device, around, reseed, self.weights)
        steps: Sequence[int] = sorted(indices)
        with closing(side), suppress(CaseError):
            if self.trial.construction:
                built, steps = side.construct(), range(steps[-1] + 1)
                if isinstance(built, Observation) and CONSTRUCTION in indices:
                    yield CONSTRUCTION, built
                if not isinstance(built, Observation) or built.raised:
                    return
            for index in steps:
                # The steps that are not wanted only keep the state right.
                seen = side.step(
                    index,
                    side.arguments(index),
                    self.likes.get(index),
                    backward and index in indices,
                )
                if isinstance(seen, Observation) and index in indices:
                    yield index, seen

    def step(self, index: int, backward: bool) -> Observation | None:
        return dict(self([index], backward=backward)).get(index)

    def portable_step(self, index: int, backward: bool) -> Callable[[], Observation | None]:
        """For another process. It holds no more of the case than the Python side reads."""
        case = replace(self.case, trials=list, spell=lambda *_: ("", ""), is_expected=None)
        replayer = replace(self, case=case)

        def step() -> Observation | None:
            with isolated(0, replayer.trial.default_dtype), running_on(replayer.device):
                return replayer.step(index, backward)

        return step


def python_alone(case: Case, trial: Trial, device: str) -> Iterator[Observation]:
    """One observation for the construction, if there is one, and one for each step."""
    indices = range(CONSTRUCTION if trial.construction else 0, len(trial.steps))
    return (seen for _, seen in Replayer(case, trial, device)(indices))
