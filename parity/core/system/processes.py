"""Child processes that can all be stopped at once."""

import os
import subprocess
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import psutil

# We parse what the tools print. LANGUAGE outranks LC_ALL in every locale but plain C.
UNTRANSLATED = {"LC_ALL": "C.UTF-8", "LANGUAGE": ""}


def kill_family(parent: psutil.Process) -> None:
    with suppress(psutil.NoSuchProcess):
        parent.suspend()  # or it could start another child in between
        for member in [*parent.children(recursive=True), parent]:
            with suppress(psutil.NoSuchProcess):
                member.kill()


def kill_tree(process: "subprocess.Popen[Any]") -> None:
    if process.poll() is None:
        with suppress(psutil.NoSuchProcess):  # another thread may have waited for it since
            kill_family(psutil.Process(process.pid))
        process.wait()


class Processes:
    def __init__(self) -> None:
        self._started: list[subprocess.Popen[str]] = []
        self._stopped = False
        self._lock = threading.Lock()

    def start(
        self, command: Sequence[str], settings: Mapping[str, str] | None = None, **options: Any
    ) -> "subprocess.Popen[str]":
        """`settings` are added to the environment."""
        with self._lock:
            if self._stopped:
                raise KeyboardInterrupt
            process = subprocess.Popen(
                command,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                encoding="utf-8",
                errors="surrogateescape",
                env={**os.environ, **UNTRANSLATED, **(settings or {})},
                **options,
            )
            self._started.append(process)
        return process

    def run(self, command: Sequence[str], stdin: str = "", **options: Any) -> tuple[int, str]:
        process = self.start(command, **options)
        output, _ = process.communicate(stdin)
        return process.returncode, output

    def stop(self) -> None:
        with self._lock:
            self._stopped = True
            for process in self._started:
                kill_tree(process)
