"""The C++ side in a traced build, whose recorded steps also hold what each line has stored."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from parity.core.model.observation import STORE, Answer, Observation
from parity.core.system.source_lines import own_lines_of_each
from parity.core.values.wire import Arguments
from parity.engine.sides.cpp import CppSide


class TracedSide(CppSide):
    def _request(self, arguments: Arguments, seed: int = 0, **settings: Any) -> bytes:
        # On one thread, the stores come in the order of the source.
        return super()._request(arguments, seed, threads=1, **settings)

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
