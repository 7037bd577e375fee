"""Says what a build is doing: one changing line in a terminal, plain lines in a log."""

import shutil
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TextIO


class Progress:
    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self._running: list[tuple[str, float]] = []
        self._lock = threading.Lock()

    def _write(self, text: str, end: str) -> None:
        erase = "\r\x1b[K" if self._stream.isatty() else ""
        with self._lock:
            print(f"{erase}{text}", end=end, file=self._stream, flush=True)

    def say(self, message: str) -> None:
        self._write(f"parity: {message}", "\n")

    def tick(self) -> None:
        if self._stream.isatty() and self._running:
            now = time.monotonic()
            tasks = ", ".join(f"{label} ({now - start:.0f} s)" for label, start in self._running)
            self._write(f"parity: {tasks}"[: shutil.get_terminal_size().columns - 1], "")

    @contextmanager
    def task(self, label: str) -> Iterator[None]:
        task = (label, time.monotonic())
        self._running.append(task)
        if not self._stream.isatty():
            self.say(f"{label} ...")
        outcome = "failed after"
        try:
            yield
            outcome = "took"
        finally:
            self._running.remove(task)
            self.say(f"{label} {outcome} {time.monotonic() - task[1]:.1f} s")
