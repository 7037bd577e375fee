"""Sources for nvcc."""

import torch

import parity

x = torch.tensor([1.0, -2.0, 3.0, 0.5])
suite = parity.Suite(cpp=["kernels.h", "kernels.cu"], cuda_cflags=["-DFACTOR=2"])
for name, threads in {"bad_launch": [4, 2000, 4], "good_launch": [4]}.items():
    suite.function(name, python=lambda x, _: x * 2, cpp="doubled", inputs=[(x, n) for n in threads])

broken = parity.Suite(cpp=["broken.cu"])
broken.function("broken", python=lambda: 1, cpp="[] { return 1; }", inputs=[()])
