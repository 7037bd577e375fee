"""The one measure of noise: Python runs again under random rounding, in rounds of more runs."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from itertools import count, islice

from parity.core.model.mismatch import Path
from parity.core.model.observation import Observation
from parity.judge.budget import Budget
from parity.judge.doubt import Replay
from parity.judge.random_rounding import Arithmetic, RandomRounding

Key = tuple[int, Path]  # the index of a step, and the path of a value in it


@dataclass(frozen=True)
class Round:
    """Only a value that is still undecided gets the next."""

    runs: int
    agrees_below: float = 1  # budgets
    hopeless_above: float = 30
    gain: float = 1  # on the errors


# One run settles most values. The last round flips each ReLU or maximum that a port could.
ROUNDS = (Round(1, 0.5, 10_000), Round(2), Round(5), Round(12), Round(8, gain=4))


class Noise:
    """Makes the runs for the steps of one trial."""

    def __init__(self, replay: Replay) -> None:
        self._replay = replay
        self._seeds: dict[Arithmetic, Iterator[int]] = defaultdict(count)

    def runs(
        self, indices: Collection[int], round_: Round, arithmetic: Arithmetic, backward: bool
    ) -> Iterator[tuple[RandomRounding, Iterator[tuple[int, Observation]]]]:
        """Yields the rounding of each run, with the steps that it is about to make."""
        for seed in islice(self._seeds[arithmetic], round_.runs):
            rounding = RandomRounding(seed, round_.gain, arithmetic)
            yield rounding, self._replay(indices, rounding.around, backward=backward)

    def measure(
        self, budgets: Mapping[Key, Budget], round_: Round, arithmetic: Arithmetic
    ) -> RandomRounding:
        """Adds one round to the budgets, and returns the rounding of its last run."""
        paths = defaultdict(list)
        for index, path in budgets:
            paths[index].append(path)
        backward = any(path[0] in ("input_grad", "param_grad") for _, path in budgets)
        for rounding, steps in self.runs(paths.keys(), round_, arithmetic, backward):
            for index, seen in steps:
                is_in_torch = bool(rounding.dtypes) or not rounding.has_rounded
                for path in paths[index]:
                    budgets[index, path].add_run(seen.at(path), round_.gain, is_in_torch)
        return rounding
