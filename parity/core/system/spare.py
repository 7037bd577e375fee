"""Forks on behalf of a process that can no longer do so itself.

Where there is an accelerator, a fork of a process that has used it, or has run a backward pass or
an optimizer's step even on the CPU, can do none of these.
"""

import pickle
from collections.abc import Callable
from typing import Any, TypeVar

import cloudpickle

from parity.core.system.forks import Death, Forks, in_fork

Answer = TypeVar("Answer")


class Spare:
    """A copy of this process as it is now."""

    def __init__(self) -> None:
        # In a list, or the death of its fork would be taken for its own.
        self._forks = Forks[bytes, list[Any]](lambda task: [in_fork(*pickle.loads(task))], 1, 0)
        self._forks.start_early()

    def in_fork(self, action: Callable[[], Answer], seconds: float) -> Answer | Death:
        answer = self._forks.ask(cloudpickle.dumps((action, seconds)))
        return answer if isinstance(answer, Death) else answer[0]

    def close(self) -> None:
        self._forks.close()


class Server:
    """Answers requests in one fork after another of this process as it is now."""

    def __init__(self, serve: Callable[[bytes], bytes], seconds: float) -> None:
        forks = Forks(serve, 1, seconds, blames_any_crash=True)

        def relay(request: bytes) -> list[bytes | Death]:
            if request:
                return [forks.ask(request)]
            forks.close()
            return [b""]

        self._relay = Forks(relay, 1, 0)
        self._relay.start_early()

    def ask(self, request: bytes) -> bytes | Death:
        answer = self._relay.ask(request)
        return answer if isinstance(answer, Death) else answer[0]

    def restart(self) -> None:
        self.ask(b"")

    def close(self) -> None:
        self._relay.close()
