"""Keeps the garbage collector away from large imports."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_NEVER = 1 << 30


@contextmanager
def scanning_only_young_objects() -> Iterator[None]:
    """Puts off the collector's full scans. Cycles that die young are still freed."""
    young, middle, old = gc.get_threshold()
    gc.set_threshold(young, middle, _NEVER)
    try:
        yield
    finally:
        gc.set_threshold(*gc.get_threshold()[:2], old)


@contextmanager
def long_lived() -> Iterator[None]:
    """What exists by the end of this block is never scanned for cycles again.

    PyTorch's test data is millions of objects, and scanning them took a fifth of a warm run.
    """
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        if was_enabled:
            gc.enable()
