"""Wraps kernels in torch's dispatcher, which also reaches the calls that C++ makes."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import product
from typing import Any

import torch

# Takes a function that runs the kernel, and then the operator's positional arguments.
Wrapper = Callable[..., Any]


def dispatch_key_of(device: str) -> str:
    return torch._C._dispatch_key_for_device(torch.device(device).type)


def _run(wrapper: Wrapper, kernel: Any, keys: Any, /, *args: Any, **kwargs: Any) -> Any:
    return wrapper(partial(kernel.call_boxed, keys, *args, **kwargs), *args)


@contextmanager
def wrapped_kernels(names: Iterable[str], keys: Iterable[str], wrapper: Wrapper) -> Iterator[None]:
    """Puts `wrapper` in the place of these operators of ATen, for these dispatch keys."""
    # All are read first, since a kernel for one key changes what another key falls back on.
    kernels = {
        (name, key): torch.library.get_kernel(f"aten::{name}", key)
        for name, key in product(names, keys)
    }
    library = torch.library.Library("aten", "IMPL")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # that a kernel is overridden
            for (name, key), kernel in kernels.items():
                run = partial(_run, wrapper, kernel)
                library.impl(name, run, key, with_keyset=True, allow_override=True)
        yield
    finally:
        library._destroy()
