"""A kernel in a .cu file. It needs nvcc and a CUDA build of torch, but no GPU."""

import torch
import torch.nn.functional as F

import parity


def swiglu(gate, value):
    return F.silu(gate) * value


torch.manual_seed(0)
gate, value = torch.randn(2, 33, 100)

suite = parity.Suite(cpp=["swiglu.h", "swiglu.cu"])
suite.function(
    "swiglu",
    python=swiglu,
    cpp="port::swiglu",
    inputs=[
        (gate, value),
        (gate.t(), value.t()),
        (gate[:0], value[:0]),
        (gate.bfloat16(), value.bfloat16()),
    ],
)
