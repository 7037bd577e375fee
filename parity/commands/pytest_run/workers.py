"""Decides in which process the Python side of each test runs."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Generic, TypeVar

from parity.core.system.forks import Death, Forks

Answer = TypeVar("Answer")


class PythonWorkers(Generic[Answer]):
    """`work` takes a test's number. With a `count` above 1, the tests in `ahead` run early.

    With a `count` of 0, or once `may_fork` says no, they run in pytest itself.
    """

    def __init__(
        self,
        work: Callable[[int], Answer],
        count: int,
        seconds: float,
        ahead: Sequence[int],
        may_fork: Callable[[], bool] = lambda: True,
    ) -> None:
        self._work, self._may_fork = work, may_fork
        self._count = count if count and may_fork() else 0
        self._is_in_doubt = False
        self._forks = Forks(work, count, seconds)
        self._ending: Iterator[tuple[int, Answer | Death]] = self._forks.run(
            ahead if count > 1 else ()
        )
        self._ended: dict[int, Answer | Death] = {}

    def answer(self, number: int) -> Answer | Death:
        if self._is_in_doubt:
            self._count, self._is_in_doubt = int(self._may_fork()), False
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
            self._is_in_doubt = True  # or used the accelerator
            self._forks.close()

    def close(self) -> None:
        self._forks.close()
