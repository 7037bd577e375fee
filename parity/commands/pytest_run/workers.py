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
        self._must_ask_to_fork = False
        self._forks = Forks(work, count, seconds)
        self._ahead = ahead if count > 1 else ()
        self._ending: Iterator[tuple[int, Answer | Death]] | None = None
        self._ended: dict[int, Answer | Death] = {}

    @property
    def runs_ahead(self) -> bool:
        return bool(self._ahead)

    def answer(self, number: int) -> Answer | Death:
        """Waits for the answer of that test. An interruption ends the workers."""
        if self._must_ask_to_fork:
            self._count, self._must_ask_to_fork = int(self._may_fork()), False
        if not self._count:
            return self._work(number)
        try:
            return self._answer_of_a_fork(number)
        except BaseException:
            self.close()
            self._ahead = [n for n in self._ahead if n > number and n not in self._ended]
            raise

    def _answer_of_a_fork(self, number: int) -> Answer | Death:
        self._ending = self._ending or self._forks.run(self._ahead)
        while number not in self._ended and (ended := next(self._ending, None)):
            self._ended[ended[0]] = ended[1]
        if number in self._ended:
            return self._ended.pop(number)
        return self._forks.ask(number)

    def renew(self) -> None:
        """Drops the workers and their early answers, because pytest's own state has changed."""
        if self._ending:  # then the state may well change again, so no test can run early
            self._ahead = ()
        self._ended.clear()
        self.close()
        # What changed the state may also have used the accelerator.
        self._must_ask_to_fork = self._count > 0

    def close(self) -> None:
        self._forks.close()
        self._ending = None
