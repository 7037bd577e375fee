"""Settings that both sides share on an accelerator, or their kernels would round differently."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

ASSERT_MARK = "device-side assert"


@contextmanager
def exact_kernels() -> Iterator[None]:
    """No TF32, and no choice of cuDNN algorithm by the clock."""
    precision = torch.get_float32_matmul_precision()
    torch.set_float32_matmul_precision("highest")
    try:
        # Plain assignment raises once PyTorch's test data has been imported.
        with torch.backends.cudnn.flags(
            enabled=True, benchmark=False, deterministic=True, allow_tf32=False
        ):
            yield
    finally:
        torch.set_float32_matmul_precision(precision)
