"""Keeps the garbage collector away from large imports."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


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
