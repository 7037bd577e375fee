"""Ends a worker in which the user's Python code runs for too long."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager


class _Watchdog:
    """A `with` block may take `seconds`. That is 0, for no limit, outside a worker.

    The kernel does the killing, so a loop inside a C function ends too.
    """

    seconds = 0.0
    slowdown = 1  # of code that runs under a watcher of ours

    def __enter__(self) -> None:
        if self.seconds:
            signal.setitimer(signal.ITIMER_REAL, self.seconds * self.slowdown)

    def __exit__(self, *_: object) -> None:
        if self.seconds:
            signal.setitimer(signal.ITIMER_REAL, 0)

    @contextmanager
    def paused(self) -> Iterator[None]:
        """For work of ours that the user's code sets off, such as a build."""
        left = signal.setitimer(signal.ITIMER_REAL, 0)[0] if self.seconds else 0
        try:
            yield
        finally:
            if left:
                signal.setitimer(signal.ITIMER_REAL, left)

    def switch_off(self) -> None:
        self.__exit__()
        self.seconds = 0


watchdog = _Watchdog()
