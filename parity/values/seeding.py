"""Keeps one case's random state and default dtype from reaching the next."""

import random
import warnings
import zlib
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch


def seed_of(name: str) -> int:
    return zlib.crc32(name.encode(errors="replace"))


@contextmanager
def isolated(seed: int, default_dtype: torch.dtype) -> Iterator[None]:
    """Seeds every generator that test data draws from, and puts everything back afterwards."""
    generator = torch.default_generator
    saved = generator.get_state(), random.getstate(), np.random.get_state()
    saved_dtype = torch.get_default_dtype()
    generator.manual_seed(seed)
    random.seed(seed)
    np.random.seed(seed)
    torch.set_default_dtype(default_dtype)
    try:
        with torch.enable_grad(), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    finally:
        generator.set_state(saved[0])
        random.setstate(saved[1])
        np.random.set_state(saved[2])
        torch.set_default_dtype(saved_dtype)
