"""Decides in which process the Python side of each test runs."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Generic, TypeVar

from parity.system.forks import Death, Forks

Answer = TypeVar("Answer")


class PythonWorkers(Generic[Answer]):
    """`work` takes a test's number. With a `count` above 1, the tests in `ahead` run early.

    With a `count` of 0 they run in pytest itself.
    """

    def __init__(
        self, work: Callable[[int], Answer], count: int, seconds: float, ahead: Sequence[int]
    ) -> None:
        self._work, self._count = work, count
        self._forks = Forks(work, count, seconds)
        self._ending: Iterator[tuple[int, Answer | Death]] = self._forks.run(
            ahead if count > 1 else ()
        )
        self._ended: dict[int, Answer | Death] = {}

    def answer(self, number: int) -> Answer | Death:
        if not self._count:
            return self._work(number)
        while number not in self._ended and (ended := next(self._ending, None)):
            self._ended[ended[0]] = ended[1]
        if number in self._ended:
            return self._ended.pop(number)
        return next(self._forks.run([number]))[1]

    def forget(self) -> None:
        """After a test of another kind, which may have changed what the originals refer to."""
        if self._count == 1:
            self._forks.close()

    def close(self) -> None:
        self._forks.close()
