"""Chooses the sizes for a function of sizes. It is seeded, and bounded by counts."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from random import Random

from parity.ports.vary.sized import Sizes


@dataclass(frozen=True)
class Ladder:
    """The sizes that each name gets while the others keep their defaults."""

    small: Sequence[int]
    large: Sequence[int]
    together: int  # calls in which several names change
    suggested: int  # calls at sizes that come from the code
    has_zero: bool = True
    guesses: bool = True  # whether those may be less than likely


# Many kernels take only even or aligned sizes, so those stand beside the odd ones.
OF_A_CALL = Ladder(
    (1, 2, 3, 4, 5, 7, 8, 9, 12, 15, 16, 17, 24, 31, 32, 33, 48, 63, 64, 65, 127, 128, 129),
    (255, 256, 257, 1023, 1024, 1025, 4096, 4099),
    together=48,
    suggested=48,
)
OF_MANY_NAMES = Ladder((1, 2, 3, 4, 5, 8, 17, 32, 33, 65), (256, 257, 1025, 4099), 80, 48)
# A trace mostly holds the shorter ones.
OF_A_TRACE = Ladder(
    (1, 2, 3, 8, 17, 64, 130), (1030, 4200), together=8, suggested=6, has_zero=False, guesses=False
)
OF_A_LARGE_CASE = Ladder((1, 3), (), together=1, suggested=0, has_zero=False)
_MIXED = (1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 16, 17, 19, 24, 32, 33, 37, 64, 67, 130)
_DRAWS_FOR_ONE = 20  # since the user's function may refuse most of them
_MOST_GROWTH = 1 << 10  # of the product of the sizes, where several change


class Rank(Enum):
    """How likely some suggested sizes are to reach something new. The first are tried first."""

    LIKELY = auto()
    POSSIBLE = auto()
    REMOTE = auto()


def _key(sizes: Sizes) -> tuple[int, ...]:
    return tuple(sizes.values())


class SizeSearch:
    """Gives each choice of sizes once. What it is told about one decides the later ones."""

    def __init__(self, defaults: Sizes, ladder: Ladder, seed: int) -> None:
        self._defaults, self._ladder, self._random = defaults, ladder, Random(seed)
        self._seen = {_key(defaults)}
        self._too_large: list[Sizes] = []
        self._suggested: dict[Rank, deque[Sizes]] = {rank: deque() for rank in Rank}
        self._calls = 0
        self.agreed: list[Sizes] = []

    def has_run(self, sizes: Sizes, agrees: bool) -> None:
        self._calls += 1
        if agrees:
            self.agreed.append(sizes)

    def is_too_large(self, sizes: Sizes) -> None:
        """No sizes that are all as large are given from now on."""
        self._too_large.append(sizes)

    def suggest(self, rank: Rank, sizes: Sizes) -> None:
        is_emptied = any(not sizes[name] and old for name, old in self._defaults.items())
        if (rank is Rank.LIKELY or self._ladder.guesses) and not is_emptied:
            self._suggested[rank].append(sizes)

    def _new(self, choices: Iterable[Sizes]) -> Iterator[Sizes]:
        for sizes in choices:
            is_beyond = any(all(sizes[n] >= big[n] for n in sizes) for big in self._too_large)
            if not is_beyond and _key(sizes) not in self._seen and min(sizes.values()) >= 0:
                self._seen.add(_key(sizes))
                yield sizes

    def _one_at_a_time(self, steps: Iterable[int]) -> Iterator[Sizes]:
        return ({**self._defaults, name: size} for size in steps for name in self._defaults)

    def _near_the_defaults(self) -> Iterator[Sizes]:
        for name, old in self._defaults.items():
            near = old - 1, old + 1, old // 2, 2 * old, 2 * old + 1, 3 * old
            for size in near if self._ladder.large else near[:2]:
                yield {**self._defaults, name: size or old}

    def _drawn_size(self, name: str, is_small: bool) -> int:
        old, kind = self._defaults[name], self._random.random()
        if kind < 0.2:
            return old
        if kind < 0.4 and self.agreed:  # which keeps to what the kernel takes
            return min(self._random.choice(self.agreed)[name] or old, 4 * max(old, _MIXED[-1]))
        most = 9 if is_small else 4 * old + 8
        return self._random.choice([size for size in _MIXED if size <= most])

    def _drawn(self) -> Iterator[Sizes]:
        for number in range(self._ladder.together * _DRAWS_FOR_ONE):
            sizes = {name: self._drawn_size(name, number % 3 == 0) for name in self._defaults}
            growth = math.prod(max(sizes[n], 1) / max(old, 1) for n, old in self._defaults.items())
            if growth <= (_MOST_GROWTH if self._ladder.large else 1):
                yield sizes

    def _together(self) -> Iterator[Sizes]:
        end = self._calls + self._ladder.together
        for sizes in self._new(self._drawn() if len(self._defaults) > 1 else ()):
            yield sizes
            if self._calls >= end:
                return

    def _from_the_code(self) -> Iterator[Sizes]:
        end = self._calls + self._ladder.suggested
        for _ in range(self._ladder.suggested * _DRAWS_FOR_ONE):
            waiting = next(filter(None, self._suggested.values()), None)
            if not waiting or self._calls >= end:
                return
            yield from self._new([waiting.popleft()])

    def __iter__(self) -> Iterator[Sizes]:
        yield from self._new(self._one_at_a_time(self._ladder.small))
        yield from self._new(self._near_the_defaults())
        yield from self._together()
        # The large ones first, since they show how far the sizes from the code may go.
        yield from self._new(self._one_at_a_time(self._ladder.large))
        yield from self._from_the_code()
        # Many kernels fail on an empty input, which would hide their other faults.
        yield from self._new(self._one_at_a_time([0] if self._ladder.has_zero else []))
