"""The cores and the memory that this process may use."""

import math
import os
import resource
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil

from parity.core.model.errors import ToolchainError

MEGABYTE = 1 << 20
MEMORY_PER_COMPILE = 2500 * MEGABYTE
_CGROUP = Path("/sys/fs/cgroup")


def _container_limit(name: str) -> list[int]:
    """Returns the numbers in a cgroup file, or none if it sets no limit."""
    file = _CGROUP / name
    words = file.read_text().split() if file.exists() else ["max"]
    return [] if "max" in words else [int(word) for word in words]


def cores() -> int:
    allowed = len(os.sched_getaffinity(0))
    if limit := _container_limit("cpu.max"):
        return min(allowed, math.ceil(limit[0] / limit[1]))
    return allowed


def available_memory() -> int:
    return min([psutil.virtual_memory().available, *_container_limit("memory.max")])


def positive_setting(variable: str) -> int | None:
    text = os.environ.get(variable, "").strip()
    if not text:
        return None
    if not text.isdecimal() or int(text) < 1:
        raise ToolchainError(f"{variable} must be a positive whole number, not {text!r}.")
    return int(text)


def parallel_compiles() -> int:
    affordable = min(cores(), available_memory() // MEMORY_PER_COMPILE)
    return positive_setting("MAX_JOBS") or max(1, affordable)


@contextmanager
def limited_memory(more: float) -> Iterator[None]:
    """Makes an allocation fail once this process has grown by so many bytes."""
    soft, hard = resource.getrlimit(resource.RLIMIT_DATA)
    limit = psutil.Process().memory_info().data + int(more)
    if soft == resource.RLIM_INFINITY or limit < soft:
        resource.setrlimit(resource.RLIMIT_DATA, (limit, hard))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_DATA, (soft, hard))
