"""Works through a list from its end, in a fork, while the caller works from its start."""

from __future__ import annotations

import faulthandler
import multiprocessing
import os
import signal
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Generic, TypeVar

import psutil

from parity.system.processes import kill_family

Task = TypeVar("Task", bound=Hashable)
Answer = TypeVar("Answer")


class SecondLane(Generic[Task, Answer]):
    """Whatever the fork does not deliver, the caller does itself."""

    def __init__(self, tasks: Sequence[Task], work: Callable[[Task], Answer]) -> None:
        context = multiprocessing.get_context("fork")
        self._tasks, self._work = tasks, work
        self._positions = {task: position for position, task in enumerate(tasks)}
        # It needs no lock: if both take a task at once, it is only done twice.
        self._taken = context.RawArray("b", len(tasks))
        self._answers: dict[int, Answer] = {}
        self._connection, theirs = context.Pipe(duplex=False)
        self._process = context.Process(target=self._work_backward, args=(os.getpid(), theirs))
        self._process.start()
        theirs.close()

    def _work_backward(self, parent: int, connection: Connection) -> None:
        self._connection.close()
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        faulthandler.disable()
        for position in reversed(range(len(self._tasks))):
            if self._taken[position] or os.getppid() != parent:
                break
            self._taken[position] = True
            self._answers[position] = self._work(self._tasks[position])
        with suppress(BrokenPipeError):
            connection.send(self._answers)

    def answer(self, task: Task) -> Answer:
        position = self._positions[task]
        if self._taken[position] and not self._connection.closed:
            self._taken[:] = [True] * len(self._tasks)  # which stops the fork
            with self._connection, suppress(EOFError, OSError):
                self._answers = self._connection.recv()
        self._taken[position] = True
        return self._answers.pop(position) if position in self._answers else self._work(task)

    def close(self) -> None:
        if self._process.is_alive():
            kill_family(psutil.Process(self._process.pid))
        self._process.join()
        self._connection.close()
