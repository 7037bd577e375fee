"""On how many threads the sides run. No number here depends on the machine's cores."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from parity.core.system.forks import end_openmp_threads

SEVERAL = 7  # which divides few sizes, so that a lost remainder shows


def users_threads() -> int | None:
    """The first number in OMP_NUM_THREADS, whose others are for nested regions."""
    first = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return int(first) if first.isdecimal() and int(first) else None


def usual_threads() -> int:
    return users_threads() or 1


def thread_variables() -> dict[str, str]:
    """What gives a new process the usual number of threads."""
    count = str(usual_threads())
    return {
        "OMP_NUM_THREADS": os.environ["OMP_NUM_THREADS"] if users_threads() else count,
        "MKL_NUM_THREADS": count,
        "MKL_DYNAMIC": "FALSE",  # or MKL would cut them down to the cores
    }


@contextmanager
def on_threads(count: int) -> Iterator[None]:
    """Runs Python on as many threads as C++, since only then do they split their sums alike."""
    before = torch.get_num_threads()
    # Threads that cannot be ended would hang the next fork.
    wanted = count if count == 1 or end_openmp_threads() else 1
    if wanted == before:
        yield
        return
    torch.set_num_threads(wanted)
    try:
        yield
    finally:
        torch.set_num_threads(before)
