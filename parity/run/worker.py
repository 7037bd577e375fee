"""The process in which C++ runs. It is replaced whenever it dies."""

from __future__ import annotations

import os
import pickle
import select
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import BinaryIO

import psutil

from parity.compiler.machine import MEGABYTE, available_memory, cores, positive_setting
from parity.compiler.processes import kill_tree
from parity.errors import CaseError, WorkerLost
from parity.run.accelerator import ASSERT_MARK

_SCRIPT = Path(__file__).with_name("worker_child.py")
_WATCH_EVERY_MS = 50
_MAX_LOG, _LOG_TAIL = 256 * MEGABYTE, 8000
# Loading libtorch is not the case's fault, so a short timeout does not cut it off.
_START_ALLOWANCE = 10


def threads_per_side() -> int:
    """The two sides run at the same time, and split their sums alike only with equal threads."""
    return max(1, cores() // 2)


class Worker:
    def __init__(self, library: BinaryIO, torch_lib: Path, device: str, threads: int = 0) -> None:
        self.device = device
        self._threads = threads or threads_per_side()
        self._torch_lib = torch_lib
        self._library = library
        self._log = tempfile.TemporaryFile("a+b", buffering=0)  # noqa: SIM115 (until `close`)
        self._answers = tempfile.TemporaryFile("a+b")  # noqa: SIM115
        self._is_busy = self._has_started = False
        self._spare: tuple[subprocess.Popen[bytes], Connection] | None = None
        self._process: subprocess.Popen[bytes] | None = None
        self._start_failure: WorkerLost | None = None
        self._allowed = self._seconds_left = 0.0
        limit = positive_setting("PARITY_WORKER_MB")
        self._memory_limit = limit * MEGABYTE if limit else available_memory() // 2

    def allow(self, seconds: float) -> None:
        """Sets how long the C++ side of the next case may take in all."""
        self._allowed = self._seconds_left = seconds

    def _spawn(self) -> tuple[subprocess.Popen[bytes], Connection]:
        ours, theirs = socket.socketpair()
        threads = str(self._threads)
        with theirs:
            files = [theirs.fileno(), self._answers.fileno(), self._library.fileno()]
            arguments = map(str, [os.getpid(), *files, self._torch_lib, self.device])
            process = subprocess.Popen(
                [sys.executable, str(_SCRIPT), *arguments],
                stdin=subprocess.DEVNULL,
                stdout=self._log,
                stderr=self._log,
                pass_fds=files,
                env={**os.environ, "OMP_NUM_THREADS": threads, "MKL_NUM_THREADS": threads},
            )
        return process, Connection(ours.detach())

    def _start(self) -> None:
        if self._start_failure:
            raise self._start_failure
        self._process, self._channel = self._spare or self._spawn()
        self._spare = None
        self._poller = select.poll()
        self._poller.register(self._channel, select.POLLIN)
        seconds_left = self._seconds_left
        self._seconds_left = self._allowed + _START_ALLOWANCE
        try:
            self._wait_until_idle()
        except WorkerLost as lost:
            if raised := [line for line in self._tail().splitlines() if "ImportError" in line]:
                raise CaseError(f"The extension cannot be loaded: {raised[-1]}") from lost
            message = f"{lost}, while the extension was loading (a static initialiser?)"
            self._start_failure = WorkerLost(message, timed_out=lost.timed_out)
            raise self._start_failure from lost
        self._seconds_left = seconds_left
        # One crash is seldom the last, so from then on a successor loads ahead of time.
        if self._has_started and self.device == "cpu":
            self._spare = self._spawn()
        self._has_started = True

    def submit(self, requests: list[bytes]) -> None:
        if self._process is None:
            self._start()
        self._is_busy = True
        with suppress(ConnectionError):  # `collect` says how it died
            self._channel.send(requests)

    def collect(self) -> list[bytes | WorkerLost]:
        """One response for each request, up to the one at which the worker was lost."""
        lost = []
        try:
            self._wait_until_idle()
        except WorkerLost as error:
            lost.append(error)
        self._is_busy = False
        responses = []
        self._answers.seek(0)
        with suppress(EOFError, pickle.UnpicklingError):
            while True:
                responses.append(pickle.load(self._answers))
        self._answers.seek(0)
        self._answers.truncate()
        return responses + lost

    def ask(self, request: bytes) -> bytes | WorkerLost:
        self.submit([request])
        return self.collect()[0]

    @property
    def is_running(self) -> bool:
        return self._process is not None

    def abandon(self) -> None:
        """Drops the work in hand, so that the next case does not get its answers."""
        if self._is_busy:
            self.stop()
            self._answers.truncate(0)
            self._is_busy = False

    def _wait_until_idle(self) -> None:
        assert self._process
        deadline = time.monotonic() + self._seconds_left
        try:
            while not self._poller.poll(_WATCH_EVERY_MS):
                self._watch(self._process, deadline)
            self._seconds_left = deadline - time.monotonic()
            self._channel.recv_bytes()
            return
        except (EOFError, OSError):
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(timeout=2)
            lost = self._death(self._process.returncode)
        except WorkerLost as stopped:
            lost = stopped
        self.stop()
        raise lost

    def _watch(self, process: subprocess.Popen[bytes], deadline: float) -> None:
        if process.poll() is not None:
            raise EOFError
        if time.monotonic() > deadline:
            message = f"C++ did not finish in {self._allowed:g} s (--parity-timeout)"
            raise WorkerLost(message, timed_out=True)
        if psutil.Process(process.pid).memory_info().rss > self._memory_limit:
            limit = self._memory_limit // MEGABYTE
            raise WorkerLost(f"C++ was stopped at {limit} MB of memory (PARITY_WORKER_MB)")
        if os.fstat(self._log.fileno()).st_size > _MAX_LOG:
            raise WorkerLost(f"C++ was stopped after printing {_MAX_LOG // MEGABYTE} MB")

    def _death(self, status: int | None) -> WorkerLost:
        if ASSERT_MARK in self._tail():
            self._log.truncate(0)  # or it would be taken for the cause of the next crash too
            return WorkerLost(f"C++ sets off a {ASSERT_MARK}", by_assert=True)
        if status is None:
            how = "closes the channel to Python"
        elif status >= 0:
            how = f"exits with status {status}"
        else:
            names = {number.value: number.name for number in signal.Signals}
            how = f"crashes with {names.get(-status, f'signal {-status}')}"
        last_line = self._tail().strip().rpartition("\n")[2]
        last_words = "" if last_line.startswith("[W") else last_line[-300:]  # torch's own warnings
        return WorkerLost(f"C++ {how}" + (f"; its last output: {last_words}" if last_words else ""))

    def _tail(self) -> str:
        size = os.fstat(self._log.fileno()).st_size
        tail = os.pread(self._log.fileno(), _LOG_TAIL, max(0, size - _LOG_TAIL))
        return "[...]\n" * (size > _LOG_TAIL) + tail.decode(errors="replace")

    def take_output(self) -> str:
        """The end of what C++ has printed since the last time."""
        output = self._tail()
        self._log.truncate(0)
        return output

    def stop(self) -> None:
        if self._process:
            kill_tree(self._process)
            self._channel.close()
            self._process = None

    def close(self) -> None:
        self.stop()
        if self._spare:
            kill_tree(self._spare[0])
            self._spare[1].close()
        self._log.close()
        self._answers.close()
