"""Runs checks in forked children, since some of the operators crash."""

import faulthandler
import os
import signal
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

TIME_LIMIT_S = 300


def complaint(check: Callable[[], object]) -> str | None:
    """What `check` raised, or the signal that it died of; None if it passed."""
    reader, writer = os.pipe()
    child = os.fork()
    if child == 0:
        try:
            faulthandler.disable()
            warnings.simplefilter("ignore")
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(TIME_LIMIT_S)
            # OpenMP's workers do not survive a fork, but a new thread starts its own.
            error = ThreadPoolExecutor(1).submit(check).exception()
            if error is not None:
                os.write(writer, f"{type(error).__name__}: {error}"[:2000].encode())
        finally:
            os._exit(0)
    os.close(writer)
    with os.fdopen(reader, "rb") as pipe:
        message = pipe.read().decode()
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    if code == -signal.SIGALRM:
        raise TimeoutError(f"no verdict within {TIME_LIMIT_S} s")
    return f"died of {signal.Signals(-code).name}" if code < 0 else message or None
