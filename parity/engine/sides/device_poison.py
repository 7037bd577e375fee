"""Poisons new memory on an accelerator, whose allocator does not take it from malloc.

cpp/src/device_poison.cpp does the same for a port that is compiled.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any

import torch

from parity.engine.sides.wrapping import dispatch_key_of, wrapped_kernels

# The other factories, such as `empty_like` and `new_empty`, call these.
_OPERATORS = "empty.memory_format", "empty_strided", "resize_"


def _fill_new(byte: int, kernel: Callable[[], torch.Tensor], first: Any, *_: Any) -> torch.Tensor:
    bytes_before = first.untyped_storage().nbytes() if torch.is_tensor(first) else 0
    tensor = kernel()
    storage = tensor.untyped_storage()
    if storage.nbytes() > bytes_before:
        whole = torch.empty(0, dtype=torch.uint8, device=tensor.device).set_(storage)
        whole[bytes_before:].fill_(byte)
        if hasattr(torch.ops.stand_in, "mark_unwritten"):  # it would take the poison for a write
            torch.ops.stand_in.mark_unwritten(whole[bytes_before:])
    return tensor


def device_poison(device: str, byte: int) -> AbstractContextManager[None]:
    """Fills what `empty` and `resize_` allocate on the device with `byte`."""
    if device == "cpu":
        return nullcontext()
    return wrapped_kernels(_OPERATORS, [dispatch_key_of(device)], partial(_fill_new, byte))
