"""What both sides do on an accelerator, or their kernels would round differently."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch

from parity.engine.sides.recurrent import native_recurrence

_WORTH_RELEASING = 1 << 28  # bytes
# The older switches below write to these too. Their setters in torch.backends refuse to work once
# PyTorch's test data has been imported.
_PRECISIONS = [("cuda", "matmul"), ("cuda", "conv"), ("cuda", "rnn"), ("mkldnn", "matmul")]
_SWITCHES = {
    "cudnn_enabled": True,
    "cudnn_benchmark": False,
    "cudnn_deterministic": True,
    # Sums of 16-bit numbers are taken in float32, as the rounding budget assumes.
    "cublas_allow_fp16_reduced_precision_reduction": False,
    "cublas_allow_bf16_reduced_precision_reduction": False,
    "cublas_allow_fp16_accumulation": False,
}


def _switch(name: str, value: Any, undo: ExitStack) -> None:
    was, setter = getattr(torch._C, f"_get_{name}")(), getattr(torch._C, f"_set_{name}")
    setter(value)
    undo.callback(setter, *(was if isinstance(was, tuple) else [was]))


def _set_precisions(precision: str) -> None:
    for key in _PRECISIONS:
        torch._C._set_fp32_precision_setter(*key, precision)


def _restore_precision(key: tuple[str, str], was: str) -> None:
    """One that took its value from a broader setting does so again."""
    torch._C._set_fp32_precision_setter(*key, "none")
    if torch._C._get_fp32_precision_getter(*key) != was:
        torch._C._set_fp32_precision_setter(*key, was)


def _allows_tf32_in_cudnn() -> bool:
    try:
        return torch._C._get_cudnn_allow_tf32()
    except RuntimeError:  # it says yes, which contradicts the precisions
        return True


@contextmanager
def exact_kernels() -> Iterator[None]:
    """No TF32, no sums in 16 bits, and no choice of cuDNN algorithm by the clock.

    torch has an older and a newer way to allow TF32, and raises wherever the two disagree.
    """
    with ExitStack() as undo:
        for key in _PRECISIONS:
            undo.callback(_restore_precision, key, torch._C._get_fp32_precision_getter(*key))
        _set_precisions("ieee")
        _switch("float32_matmul_precision", "highest", undo)
        undo.callback(torch._C._set_cudnn_allow_tf32, _allows_tf32_in_cudnn())
        torch._C._set_cudnn_allow_tf32(False)
        _set_precisions("ieee")
        for name, value in _SWITCHES.items():
            _switch(name, value, undo)
        yield


@contextmanager
def shared_settings(device: str) -> Iterator[None]:
    """Seeds and tensors that name no index go to the current device, so this one becomes that."""
    with torch.accelerator.device_index(torch.device(device).index), exact_kernels():
        yield


@contextmanager
def running_on(device: str) -> Iterator[None]:
    """Readies a process whose calls come from Python."""
    with ExitStack() as settings:
        if device != "cpu":
            settings.enter_context(shared_settings(device))
            settings.enter_context(native_recurrence(device))
        yield


def lasting_error() -> str:
    """Waits for the device. After a failed kernel, such as an assert, it raises for good."""
    try:
        torch.accelerator.synchronize()
    except RuntimeError as error:
        return str(error).strip().partition("\n")[0]
    return ""


def release_memory(device: str) -> None:
    """The other side cannot use what this one's allocator keeps for later."""
    module = torch.get_device_module(device)
    has_cache = hasattr(module, "memory_reserved")
    if has_cache and module.memory_reserved() - module.memory_allocated() > _WORTH_RELEASING:
        module.empty_cache()
