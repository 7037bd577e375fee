"""The C++ side in a traced build, whose recorded steps also hold what each line has stored."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from parity.core.model.case import Step
from parity.core.model.errors import WorkerLost
from parity.core.model.observation import STORE, Answer, Observation
from parity.core.model.reach import Followed, Reached
from parity.core.system.source_lines import own_lines_of_each
from parity.core.values.wire import Arguments
from parity.engine.sides.cpp import CppSide


class TracedSide(CppSide):
    def _request(self, arguments: Arguments, seed: int = 0, **settings: Any) -> bytes:
        # On one thread, the stores come in the order of the source.
        return super()._request(arguments, seed, threads=1, is_traced=True, **settings)

    def recorded_step(
        self, index: int, arguments: Arguments, sizes: Sequence[int], backward: bool
    ) -> Answer:
        """Each stack is a tuple of the user's own lines. Stores with no such line are left out."""
        seen = super().recorded_step(index, arguments, sizes, backward)
        if isinstance(seen, Observation):
            stacks = own_lines_of_each([self._frames(record[3]) for record in seen.operators])
            seen.operators = [
                (operator, snapshot, numbers, lines)
                for (operator, snapshot, numbers, _), lines in zip(
                    seen.operators, stacks, strict=True
                )
                if lines or operator != STORE
            ]
        return seen

    def lines_of(self, stack: Any) -> Iterator[str]:
        yield from stack

    def start_following(self) -> Followed:
        self.worker.stop()  # or what an earlier case has set up once would seem never to run
        return Followed([self.worker.library_path])

    def _reach(self, takes_points: bool) -> Reached:
        answer = self._ask(Arguments(self._trial, Step()), reach=takes_points)
        if isinstance(answer, WorkerLost):
            raise answer
        work, points = answer.output
        return Reached.of(work, points.encode(errors="surrogateescape"))

    def reached(self) -> Reached:
        """What has run in its process since the last time."""
        return self._reach(takes_points=True)

    def work_so_far(self) -> int:
        return self._reach(takes_points=False).work
