"""A kernel in plain C. What it writes to `out` stands for Python's result."""

import torch
import torch.nn.functional as F

import parity


def rmsnorm(out, x, gain, n):
    return F.rms_norm(x, [n], gain, eps=1e-5)


x, gain = torch.randn(2, 64, generator=torch.Generator().manual_seed(0))
suite = parity.Suite(cpp=["rmsnorm.h", "rmsnorm.c"], libtorch=False)
suite.function(
    "rmsnorm", python=rmsnorm, cpp="rmsnorm", inputs=[(torch.zeros(64), x, gain, 64)], vary=True
)
