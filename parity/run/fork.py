"""Runs a Python step that may crash, in a copy of this process."""

import faulthandler
import multiprocessing
import resource
from collections.abc import Callable
from multiprocessing.connection import Connection

import torch

from parity.model.observation import Observation

_SECONDS = 20


def _report(step: Callable[[], Observation], connection: Connection) -> None:
    faulthandler.disable()
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    torch.set_num_threads(1)  # the parent's thread pool does not survive the fork
    connection.send(step())


def observe_in_fork(step: Callable[[], Observation]) -> Observation | None:
    """None if the step crashed, hung, or could not run to its end in a fork."""
    context = multiprocessing.get_context("fork")
    ours, theirs = context.Pipe(duplex=False)
    child = context.Process(target=_report, args=(step, theirs))
    child.start()
    theirs.close()
    try:
        seen: Observation | None = ours.recv() if ours.poll(_SECONDS) else None
    except EOFError:
        seen = None
    finally:
        child.kill()
        child.join()
        ours.close()
    # Where an accelerator is present, autograd refuses to run after a fork.
    return None if seen and "fork" in (seen.backward_error or "") else seen
