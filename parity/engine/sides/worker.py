"""The process in which C++ runs. It is replaced whenever it dies."""

from __future__ import annotations

import os
import pickle
import select
import tempfile
import time
from collections.abc import Mapping
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import BinaryIO

from parity.core.model.devices import place_of_assert
from parity.core.model.errors import CANNOT_LOAD, CaseError, WorkerLost, how_it_ended
from parity.core.system.machine import MEGABYTE, available_memory, positive_setting
from parity.core.system.sanitizers import finding_in
from parity.engine.sides import stand_in
from parity.engine.sides.launcher import Launcher
from parity.judge.refusals import AFTER_WRITING, is_deliberate_end

_WATCH_EVERY_MS = 50
_MAX_LOG, _LOG_TAIL, _REPORT_TAIL = 256 * MEGABYTE, 8000, MEGABYTE
# Loading libtorch is not the case's fault, so a short timeout does not cut it off.
_START_ALLOWANCE = 10


class Worker:
    def __init__(
        self,
        library: BinaryIO,
        torch_lib: Path | None,
        device: str,
        variables: Mapping[str, str] | None = None,
        names_cuda: bool = False,
    ) -> None:
        """`variables` are added to its environment. Code that names CUDA needs the stand-in."""
        self._needs_stand_in = names_cuda or device != "cpu"
        self._variables = variables or {}
        self.device = device
        self._torch_lib = torch_lib
        self._library = library
        self._log = tempfile.TemporaryFile("a+b", buffering=0)  # noqa: SIM115 (until `close`)
        self._answers = tempfile.TemporaryFile("a+b")  # noqa: SIM115
        self._log_start = 0
        self._is_busy = False
        self._set_aside: list[bytes | WorkerLost] | None = None
        self._launcher = self._launch()
        self._channel: Connection | None = None
        self._start_failure: WorkerLost | None = None
        self._allowed = self._seconds_left = 0.0
        # Since `allow`: the asserts that ended it, and the time that it took to start again.
        self.asserts, self.restart_seconds = 0, 0.0
        limit = positive_setting("PARITY_WORKER_MB")
        self._memory_limit = limit * MEGABYTE if limit else available_memory() // 2

    def allow(self, seconds: float) -> None:
        """Sets how long the C++ side of the next case may take in all."""
        self._allowed = self._seconds_left = seconds
        self.asserts, self.restart_seconds = 0, 0.0

    def renew(self, restart: bool) -> None:
        """Gives it the time of a whole case again, and perhaps a new process."""
        self._seconds_left = self._allowed
        if restart:
            self.stop()

    def _launch(self) -> Launcher:
        settings = [
            str(self._torch_lib or ""),
            self.device,
            stand_in.library_path if self._needs_stand_in else "",
        ]
        files = [self._answers, self._library]
        return Launcher(files, settings, self._log, self._variables)

    def _start(self) -> None:
        if self._start_failure:
            raise self._start_failure
        if not self._launcher.is_alive:
            self._launcher.close()
            self._launcher = self._launch()
        self._log_start = os.fstat(self._log.fileno()).st_size
        self._channel = self._launcher.start()
        self._poller = select.poll()
        self._poller.register(self._channel, select.POLLIN)
        seconds_left = self._seconds_left
        self._seconds_left = self._allowed + _START_ALLOWANCE
        try:
            self._wait_until_idle()
        except WorkerLost as lost:
            if raised := [line for line in self._tail().splitlines() if CANNOT_LOAD in line]:
                raise CaseError(raised[-1]) from lost
            message = f"{lost.how}, while the extension was loading (a static initialiser?)"
            self._start_failure = WorkerLost(message, timed_out=lost.timed_out)
            raise self._start_failure from lost
        self._seconds_left = seconds_left

    def submit(self, requests: list[bytes]) -> None:
        if self._channel is None:
            self._start()
        assert self._channel
        self._is_busy = True
        with suppress(ConnectionError):  # `collect` says how it died
            self._channel.send(requests)

    def collect(self) -> list[bytes | WorkerLost]:
        """One response for each request, up to the one at which the worker was lost."""
        if self._set_aside is not None:
            responses, self._set_aside = self._set_aside, None
            return responses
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
        if lost and lost[0].by_assert:
            started = time.monotonic()
            self._start()
            self.asserts += 1
            self.restart_seconds += time.monotonic() - started
        return responses + lost

    def ask(self, request: bytes) -> bytes | WorkerLost:
        """A batch that is under way ends first, and `collect` still gives its responses."""
        batch = self.collect() if self._is_busy or self._set_aside is not None else None
        self.submit([request])
        response = self.collect()[0]
        self._set_aside = batch
        return response

    @property
    def library_path(self) -> str:
        return f"/proc/{os.getpid()}/fd/{self._library.fileno()}"

    @property
    def library(self) -> BinaryIO:
        return self._library

    @property
    def is_running(self) -> bool:
        return self._channel is not None

    def abandon(self) -> None:
        """Drops the work in hand, so that the next case does not get its answers."""
        self._set_aside = None
        if self._is_busy:
            self.stop()
            self._answers.truncate(0)
            self._is_busy = False

    def _wait_until_idle(self) -> None:
        assert self._channel
        deadline = time.monotonic() + self._seconds_left
        try:
            while not self._poller.poll(_WATCH_EVERY_MS):
                self._watch(deadline)
            self._seconds_left = deadline - time.monotonic()
            self._channel.recv_bytes()
            return
        except (EOFError, OSError):
            lost = self._death(self._launcher.status(wait=2))
        except WorkerLost as stopped:
            lost = stopped
        self.stop()
        raise lost

    def _watch(self, deadline: float) -> None:
        if self._launcher.status() is not None:
            raise EOFError
        if time.monotonic() > deadline:
            message = f"did not finish in {self._allowed:g} s (--parity-timeout)"
            raise WorkerLost(message, timed_out=True)
        if self._launcher.memory() > self._memory_limit:
            limit = self._memory_limit // MEGABYTE
            raise WorkerLost(f"was stopped at {limit} MB of memory (PARITY_WORKER_MB)")
        if os.fstat(self._log.fileno()).st_size > _MAX_LOG:
            raise WorkerLost(f"was stopped after printing {_MAX_LOG // MEGABYTE} MB")

    def _death(self, status: int | None) -> WorkerLost:
        is_sanitized = "ASAN_OPTIONS" in self._variables
        if is_sanitized and (found := finding_in(self._tail(_REPORT_TAIL), self.library_path)):
            self.take_output()
            self._log.write(found[1][-_LOG_TAIL:].encode())
            return found[0]
        if (place := place_of_assert(self._tail())) is not None:
            self.take_output()  # or it would be taken for the cause of the next crash too
            return WorkerLost(f"sets off a device-side assert{place[:300]}", by_assert=True)
        how = "closes the channel to Python" if status is None else how_it_ended(status)
        output, has_written, _ = self._new_output().partition(AFTER_WRITING)
        last_line = output.removeprefix("[...]").strip().rpartition("\n")[2]
        last_words = "" if last_line.startswith("[W") else last_line[-300:]  # torch's own warnings
        how += " in the middle of its work" if has_written else ""
        how += f"; its last output: {last_words}" if last_words else ""
        is_deliberate = self.device == "cpu" and is_deliberate_end(status, output)
        return WorkerLost(how, is_deliberate=is_deliberate, has_written=bool(has_written))

    def _new_output(self) -> str:
        """The end of what this process has printed, without the last words of earlier ones."""
        return self._tail(min(os.fstat(self._log.fileno()).st_size - self._log_start, _LOG_TAIL))

    def _tail(self, length: int = _LOG_TAIL) -> str:
        size = os.fstat(self._log.fileno()).st_size
        tail = os.pread(self._log.fileno(), length, max(0, size - length))
        text = tail.decode(errors="replace")
        return f"[...]\n{text}" if size > length else text

    def take_output(self) -> str:
        """The end of what C++ has printed since the last time."""
        output = self._tail()
        self._log.truncate(0)
        self._log_start = 0
        self._log.seek(0)  # which the worker shares
        return output

    def stop(self) -> None:
        if self._channel:
            self._launcher.stop()
            self._channel.close()
            self._channel = None

    def close(self) -> None:
        self._launcher.close()
        if self._channel:
            self._channel.close()
        self._log.close()
        self._answers.close()
