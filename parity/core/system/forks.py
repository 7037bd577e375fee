"""Runs Python in forks of this process, so that a crash or a hang costs only the task in hand.

A fork has the caller's closures and objects, which need not be pickled. The process pools of the
standard library and of others close stdin, which a debugger needs, and hide how a worker died.
"""

from __future__ import annotations

import ctypes
import faulthandler
import gc
import os
import resource
import signal
import sys
import tempfile
import time
import traceback
import warnings
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, field
from multiprocessing.connection import Connection, Pipe, wait
from typing import Any, Generic, NoReturn, TypeVar

import psutil

from parity.core.system.parent import end_with
from parity.core.system.processes import kill_family
from parity.core.system.watchdog import watchdog

Task = TypeVar("Task")
Answer = TypeVar("Answer")
_NOTHING: Any = object()
_OMP_PAUSE_SOFT = 1
_MOST_LESSONS = 100


@dataclass(frozen=True)
class Death:
    status: int  # as in `subprocess`
    stack: str  # of Python, if a signal ended it

    @property
    def timed_out(self) -> bool:
        return self.status == -signal.SIGALRM


class Spent(BaseException):
    """Raised by a task to be run again in a fresh worker, which finds `lesson` in `earlier`."""

    def __init__(self, key: Hashable, lesson: str) -> None:
        super().__init__(key, lesson)
        self.key, self.lesson = key, lesson


@dataclass
class Attempts:
    lessons: dict[Hashable, str] = field(default_factory=dict)
    seconds: float = 0  # that they took


earlier = Attempts()  # at the task in hand


def end_openmp_threads() -> bool:
    """A fork would wait for them forever. False if this OpenMP is too old to end them."""
    pause = getattr(ctypes.CDLL(None), "omp_pause_resource_all", None)
    return pause is not None and pause(_OMP_PAUSE_SOFT) == 0


class _Fork(Generic[Task, Answer]):
    def __init__(self, work: Callable[[Task], Answer], seconds: float) -> None:
        self.connection, theirs = Pipe()
        self.has_served = False
        self._stack = tempfile.TemporaryFile()  # noqa: SIM115 (until `close`)
        parent = os.getpid()
        _flush()
        end_openmp_threads()
        with theirs, warnings.catch_warnings():
            warnings.simplefilter("ignore", DeprecationWarning)  # of a fork beside other threads
            if not (pid := os.fork()):
                self._serve(parent, theirs, work, seconds)
        self._process = psutil.Process(pid)
        self._status: int | None = None

    def _serve(
        self, parent: int, connection: Connection, work: Callable[[Task], Answer], seconds: float
    ) -> NoReturn:
        status = 1
        try:
            end_with(parent)
            self.connection.close()
            signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            faulthandler.enable(self._stack, all_threads=False)
            faulthandler.unregister(signal.SIGALRM)
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            faulthandler.register(signal.SIGALRM, self._stack, all_threads=False, chain=True)
            watchdog.seconds = seconds
            gc.freeze()  # or the collector would copy every page of the parent's objects
            while True:
                task, earlier.lessons, earlier.seconds = connection.recv()
                try:
                    answer: Answer | Spent = work(task)
                except Spent as spent:
                    answer = spent
                _flush()
                connection.send(answer)
        except SystemExit as ending:
            status = ending.code if isinstance(ending.code, int) else int(bool(ending.code))
        except BaseException:
            os.write(self._stack.fileno(), traceback.format_exc(limit=-3).encode())
        finally:
            _flush()
            os._exit(status)

    @property
    def is_alive(self) -> bool:
        return self._wait(0) is None

    def _wait(self, seconds: float | None) -> int | None:
        if self._status is None:
            with suppress(psutil.TimeoutExpired):
                self._status = int(self._process.wait(seconds) or 0)
        return self._status

    def send(self, task: Task, attempts: Attempts) -> None:
        self.attempts, self._sent = attempts, time.monotonic()
        with suppress(ConnectionError):  # `receive` says how it died
            self.connection.send((task, attempts.lessons, attempts.seconds))

    def learn(self, spent: Spent) -> bool:
        """False if the task would only end in the same way again."""
        is_new = (
            spent.key not in self.attempts.lessons and len(self.attempts.lessons) < _MOST_LESSONS
        )
        self.attempts.lessons[spent.key] = spent.lesson
        self.attempts.seconds += time.monotonic() - self._sent
        return is_new

    def receive(self) -> Answer | Spent | Death:
        with suppress(EOFError, ConnectionError):
            if self.connection.poll():
                answer: Answer | Spent = self.connection.recv()
                self.has_served = True
                return answer
        self._wait(2)
        stack = os.pread(self._stack.fileno(), 1 << 16, 0).decode(errors="replace")
        self.close()
        return Death(self._status or 0, stack)

    def close(self) -> None:
        if self.is_alive:
            kill_family(self._process)
        self._wait(None)
        self.connection.close()
        self._stack.close()


def _flush() -> None:
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError, ValueError):
            stream.flush()


class Forks(Generic[Task, Answer]):
    """Up to `count` workers, each forked when it is first needed. `seconds` sets their watchdog."""

    def __init__(
        self,
        work: Callable[[Task], Answer],
        count: int,
        seconds: float,
        blames_any_crash: bool = False,
    ) -> None:
        self._work, self._count, self._seconds = work, count, seconds
        self._blames_any_crash = blames_any_crash  # even one in a worker that has run other tasks
        self._idle: list[_Fork[Task, Answer]] = []
        self._busy: dict[_Fork[Task, Answer], Task] = {}

    def start_early(self) -> None:
        """Forks a worker now, which keeps this process's present state."""
        self._idle.append(_Fork(self._work, self._seconds))

    def _start(self, task: Task, attempts: Attempts | None = None) -> None:
        """A further attempt gets a fresh worker."""
        fork = self._idle.pop() if self._idle and not attempts else _Fork(self._work, self._seconds)
        self._busy[fork] = task
        fork.send(task, attempts or Attempts())

    def _fill(self, tasks: Iterator[Task]) -> None:
        while len(self._busy) < self._count and (task := next(tasks, _NOTHING)) is not _NOTHING:
            self._start(task)

    def run(self, tasks: Iterable[Task]) -> Iterator[tuple[Task, Answer | Death]]:
        """Each task as it ends. A crash counts only in a worker that has run no other task."""
        remaining = iter(tasks)
        self._fill(remaining)
        while self._busy:
            # A process that the task started may keep a dead worker's pipe open.
            ready = wait([fork.connection for fork in self._busy], timeout=0.5)
            for fork in [f for f in self._busy if f.connection in ready or not f.is_alive]:
                task, answer = self._busy.pop(fork), fork.receive()
                if isinstance(answer, Spent):
                    fork.close()
                    runs_again, answer = fork.learn(answer), Death(1, answer.lesson)
                elif isinstance(answer, Death):
                    runs_again = fork.has_served and not (
                        answer.timed_out or self._blames_any_crash
                    )
                else:
                    runs_again = False
                    self._idle.append(fork)
                if runs_again:
                    self._start(task, fork.attempts)
                    continue
                self._fill(remaining)
                yield task, answer

    def close(self) -> None:
        """A later task gets a new worker."""
        for fork in [*self._idle, *self._busy]:
            fork.close()
        self._idle, self._busy = [], {}


def ask_driver(question: Callable[[], Answer]) -> Answer:
    """In a fork if it can, because a process that has opened a GPU cannot hand it to its forks."""
    answer = in_fork(question)
    return question() if isinstance(answer, Death) else answer


def in_fork(action: Callable[[], Answer], seconds: float = 0) -> Answer | Death:
    with closing(Forks[None, Answer](lambda _: action(), 1, seconds)) as forks:
        return next(forks.run([None]))[1]
