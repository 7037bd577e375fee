"""A kernel in a .cu file. With `--parity-device stand_in`, it runs without a GPU or nvcc."""

import torch

import parity

suite = parity.Suite(cpp=["softmax.h", "softmax.cu"])
suite.function(
    "softmax",
    python=lambda x: x.softmax(-1),
    cpp="port::softmax",
    inputs=lambda rows=3, width=100: (torch.randn(rows, width),),
)
suite.function(
    "softmax_in_bfloat16",
    python=lambda x: x.softmax(-1),
    cpp="port::softmax",
    inputs=[(torch.randn(3, 100, generator=torch.Generator().manual_seed(0)).bfloat16(),)],
)
