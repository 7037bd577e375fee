"""Keeps recurrent layers away from cuDNN, as cpp/src/recurrent.cpp does in C++.

cuDNN refuses their backward pass in eval mode, and draws their dropout from a state of its own,
which cannot be rewound.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch

from parity.engine.sides.wrapping import dispatch_key_of, wrapped_kernels

_OPERATORS = [
    f"{name}.{overload}"
    for name in ("lstm", "gru", "rnn_tanh", "rnn_relu")
    for overload in ("input", "data")
]
_wrapped_keys: set[str] = set()


def _without_cudnn(kernel: Callable[[], Any], *_: Any) -> Any:
    was_enabled = torch._C._get_cudnn_enabled()
    torch._C._set_cudnn_enabled(False)
    try:
        return kernel()
    finally:
        torch._C._set_cudnn_enabled(was_enabled)


@contextmanager
def native_recurrence(device: str) -> Iterator[None]:
    """Switches cuDNN off inside each recurrent operator, and only there."""
    key = dispatch_key_of(device)
    with ExitStack() as undo:
        # Under a dispatch mode, torch would run a second wrapper in the first one's place, forever.
        if key not in _wrapped_keys:
            undo.enter_context(wrapped_kernels(_OPERATORS, [key, f"Autograd{key}"], _without_cudnn))
            _wrapped_keys.add(key)
            undo.callback(_wrapped_keys.remove, key)
        yield
