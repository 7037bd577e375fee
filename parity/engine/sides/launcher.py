"""Starts the processes of a worker, each as a fork of one that holds libtorch already."""

from __future__ import annotations

import os
import socket
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import BinaryIO

import psutil

from parity.core.system.processes import kill_family, kill_tree
from parity.engine.sides.threads import thread_variables

_SCRIPT = Path(__file__).with_name("worker_main.py")


class Launcher:
    """One server lives at a time. worker_main.py is the other end."""

    def __init__(
        self,
        files: Sequence[BinaryIO],
        settings: Sequence[str],
        log: BinaryIO,
        variables: Mapping[str, str],
    ) -> None:
        self._orders, theirs = socket.socketpair()
        self._reports = Connection(os.dup(self._orders.fileno()))
        self._server: psutil.Process | None = None
        self._status: int | None = None
        # Or importing torch would register kernels written in Python, which no C++ program has.
        environment = (
            os.environ | thread_variables() | {"TORCH_DISABLE_NATIVE_JIT": "1", **variables}
        )
        with theirs:
            numbers = [theirs.fileno(), *(file.fileno() for file in files)]
            self._process = subprocess.Popen(
                [sys.executable, str(_SCRIPT), *map(str, [os.getpid(), *numbers]), *settings],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=numbers,
                env=environment,
            )

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def start(self) -> Connection:
        """The channel to a new server. It is at its end if none could start."""
        ours, theirs = socket.socketpair()
        self._status = None
        with theirs, suppress(EOFError, ConnectionError, psutil.NoSuchProcess):
            socket.send_fds(self._orders, [b"s"], [theirs.fileno()])
            self._server = psutil.Process(self._reports.recv())
        return Connection(ours.detach())

    def status(self, wait: float | None = 0) -> int | None:
        """The server's, as in `subprocess`; None while it runs."""
        if self._status is None and self._reports.poll(wait):
            try:
                self._status = self._reports.recv()
            except (EOFError, ConnectionError):  # the server ends with its launcher
                self._status = self._process.wait()
        return self._status

    def memory(self) -> int:
        with suppress(psutil.NoSuchProcess):
            return self._server.memory_info().rss if self._server else 0
        return 0

    def stop(self) -> None:
        if self._server and self.status() is None:
            kill_family(self._server)
        self.status(wait=None)
        self._server = None

    def close(self) -> None:
        kill_tree(self._process)
        self._orders.close()
        self._reports.close()
