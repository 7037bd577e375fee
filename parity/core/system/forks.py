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
from itertools import islice
from multiprocessing.connection import Connection, Pipe, wait
from typing import Generic, NoReturn, TypeVar

import psutil

from parity.core.system.parent import end_with
from parity.core.system.processes import kill_family
from parity.core.system.watchdog import watchdog

Task = TypeVar("Task")
Answer = TypeVar("Answer")
_OMP_PAUSE_SOFT = 1
_MOST_FATAL_ERRORS = 100


@dataclass(frozen=True)
class Death:
    """How a worker ended without an answer."""

    status: int  # as in `subprocess`
    stack: str  # of Python, if a signal ended it

    @property
    def timed_out(self) -> bool:
        return self.status == -signal.SIGALRM


class WorkerUnusable(BaseException):
    """A task raises this when the call that `key` names has left its worker unusable.

    The task then runs again in a fresh worker, which finds `error` in `earlier.fatal_errors`.
    """

    def __init__(self, key: Hashable, error: str) -> None:
        super().__init__(key, error)
        self.key, self.error = key, error


@dataclass
class Attempts:
    """What became of the attempts at one task that gave no answer."""

    fatal_errors: dict[Hashable, str] = field(default_factory=dict)
    seconds: float = 0  # that the attempts with a fatal error took
    crash: Death | None = None  # of a worker that had run other tasks, which may be to blame


# In a worker, the earlier attempts at the task in hand.
earlier = Attempts()


def end_openmp_threads() -> bool:
    """Ends the threads, for which a fork would wait forever. Returns False if OpenMP is too old."""
    pause = getattr(ctypes.CDLL(None), "omp_pause_resource_all", None)
    return pause is not None and pause(_OMP_PAUSE_SOFT) == 0


class _Fork(Generic[Task, Answer]):
    def __init__(self, work: Callable[[Task], Answer], seconds: float) -> None:
        self.connection, theirs = Pipe()
        self.has_served = False
        self._tasks_sent = 0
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
                number, task, attempts = connection.recv()
                vars(earlier).update(vars(attempts))  # in place, as other modules hold it
                try:
                    answer: Answer | WorkerUnusable = work(task)
                except WorkerUnusable as unusable:
                    answer = unusable
                _flush()
                connection.send((number, answer))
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
        self.task, self.attempts, self._sent = task, attempts, time.monotonic()
        self._tasks_sent += 1
        with suppress(ConnectionError):  # `receive` says how it died
            self.connection.send((self._tasks_sent, task, attempts))

    def note_fatal_error(self, unusable: WorkerUnusable) -> bool:
        """Adds the error to the attempts. Returns whether a further attempt could get past it."""
        errors = self.attempts.fatal_errors
        is_new = unusable.key not in errors and len(errors) < _MOST_FATAL_ERRORS
        errors[unusable.key] = unusable.error
        self.attempts.seconds += time.monotonic() - self._sent
        return is_new

    def receive(self) -> Answer | WorkerUnusable | Death:
        with suppress(EOFError, ConnectionError):
            if self.connection.poll():
                reply: tuple[int, Answer | WorkerUnusable] = self.connection.recv()
                number, answer = reply
                if number != self._tasks_sent:
                    raise RuntimeError(f"A worker answered task {number}, not {self._tasks_sent}.")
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
    """Up to `count` workers, each forked when it is first needed. `seconds` sets their watchdog.

    A task that crashes a worker which has run other tasks gets a second attempt in a fresh one.
    """

    def __init__(
        self,
        work: Callable[[Task], Answer],
        count: int,
        seconds: float,
        blames_any_crash: bool = False,
    ) -> None:
        self._work, self._count, self._seconds = work, count, seconds
        self._blames_any_crash = blames_any_crash  # even one in a worker that has run other tasks
        self._forks: list[_Fork[Task, Answer]] = []
        self._busy: list[_Fork[Task, Answer]] = []

    def start_early(self) -> None:
        """Forks a worker now, which keeps this process's present state."""
        self._fork()

    def ask(self, task: Task) -> Answer | Death:
        """Runs one task and waits for its answer."""
        [(_, answer)] = self.run([task])
        return answer

    def run(self, tasks: Iterable[Task]) -> Iterator[tuple[Task, Answer | Death]]:
        """Yields each task as it ends, with its answer. An interruption ends all the workers."""
        remaining = iter(tasks)
        try:
            for fork in list(self._busy):  # with the tasks of a run that its caller has left
                self._end(fork)
            self._fill(remaining)
            while self._busy:
                fork = self._wait_for_any()
                answer = fork.receive()
                if self._start_again(fork, answer):
                    continue
                if isinstance(answer, WorkerUnusable):
                    answer = Death(1, answer.error)
                task = fork.task
                self._fill(remaining)
                yield task, answer
        except GeneratorExit:
            raise
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        """Ends every worker and its children. A later task gets a new worker."""
        for fork in list(self._forks):
            self._end(fork)

    def _fork(self) -> _Fork[Task, Answer]:
        self._forks.append(_Fork(self._work, self._seconds))
        return self._forks[-1]

    def _end(self, fork: _Fork[Task, Answer]) -> None:
        fork.close()
        self._forks.remove(fork)
        if fork in self._busy:
            self._busy.remove(fork)

    def _start(self, fork: _Fork[Task, Answer], task: Task, attempts: Attempts) -> None:
        self._busy.append(fork)
        fork.send(task, attempts)

    def _fill(self, tasks: Iterator[Task]) -> None:
        for task in islice(tasks, self._count - len(self._busy)):
            idle = [fork for fork in self._forks if fork not in self._busy]
            self._start(idle[-1] if idle else self._fork(), task, Attempts())

    def _wait_for_any(self) -> _Fork[Task, Answer]:
        """Returns a busy worker that has answered or died, which then counts as busy no longer."""
        while True:
            # A process that the task started may keep a dead worker's pipe open.
            ready = wait([fork.connection for fork in self._busy], timeout=0.5)
            for fork in self._busy:
                if fork.connection in ready or not fork.is_alive:
                    self._busy.remove(fork)
                    return fork

    def _start_again(self, fork: _Fork[Task, Answer], answer: object) -> bool:
        """Ends a worker that gave no answer, and retries its task if a fresh one may do better."""
        if isinstance(answer, WorkerUnusable):
            may_do_better = fork.note_fatal_error(answer)
        elif isinstance(answer, Death):
            may_do_better = fork.has_served and not (answer.timed_out or self._blames_any_crash)
            fork.attempts.crash = answer
        else:
            return False
        self._end(fork)
        if may_do_better:
            self._start(self._fork(), fork.task, fork.attempts)
        return may_do_better


def ask_driver(question: Callable[[], Answer]) -> Answer:
    """Asks in a fork if it can, as a process that has opened a GPU cannot hand it to its forks.

    A fork's "no" or 0 is not trusted: it also finds no GPU once any library has started the driver
    in this process.
    """
    answer = in_fork(question)
    return question() if isinstance(answer, Death) or not answer else answer


def in_fork(action: Callable[[], Answer], seconds: float = 0) -> Answer | Death:
    with closing(Forks[None, Answer](lambda _: action(), 1, seconds)) as forks:
        return forks.ask(None)
