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


def generator_states(device: str) -> list[torch.Tensor]:
    states = [torch.default_generator.get_state()]
    return states if device == "cpu" else [*states, torch.get_device_module(device).get_rng_state()]


def _set_states(device: str, states: list[torch.Tensor]) -> None:
    torch.default_generator.set_state(states[0])
    if device != "cpu":
        torch.get_device_module(device).set_rng_state(states[1])


@contextmanager
def rewound(device: str, states: list[torch.Tensor]) -> Iterator[None]:
    """Draws again what was drawn after `states`, if there are any."""
    now = states and generator_states(device)
    if states:
        _set_states(device, states)
    try:
        yield
    finally:
        if now:
            _set_states(device, now)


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
        with torch.inference_mode(False), torch.enable_grad(), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    finally:
        generator.set_state(saved[0])
        random.setstate(saved[1])
        np.random.set_state(saved[2])
        torch.set_default_dtype(saved_dtype)
