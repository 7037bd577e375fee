"""Imports PyTorch's test data as a machine without an accelerator would."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import wraps
from unittest.mock import patch

import torch
from torch.utils import _import_utils

from parity.core.system.heap import long_lived
from parity.core.values.seeding import isolated


@contextmanager
def reading_test_data() -> Iterator[None]:
    """Shields the process from the import of PyTorch's test data.

    The import draws tensors and reseeds torch. It would also open a GPU to ask what it can do,
    after which no fork of this process could use one. Any optional library that it finds may do
    the same behind torch's back, as numba does, so it finds none but numpy.
    """
    with long_lived(), isolated(0, torch.float32), ExitStack() as hidden:
        for backend in (torch.cuda, torch.xpu, torch.backends.mps):
            # From torch 2.14 on, the import reads `__wrapped__`.
            never = wraps(backend.is_available)(lambda: False)
            hidden.enter_context(patch.object(backend, "is_available", never))
        hidden.enter_context(
            patch.object(_import_utils, "_check_module_exists", lambda name: name == "numpy")
        )
        yield
