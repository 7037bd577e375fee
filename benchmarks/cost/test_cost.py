"""One case of `python -m benchmarks.cost`, which describes it in the environment."""

import os

import torch

import parity
from benchmarks.cost.model import IDS, llama

width, depth, dtype, epsilon = os.environ["COST_CASE"].split()
model = llama(int(width), int(depth), getattr(torch, dtype), float(epsilon))

# The port keeps its keys and values for the next call, and this original has no cache.
WITHOUT_CACHE = """
struct WithoutCache {
  port::Llama fresh;
  torch::Tensor forward(const torch::Tensor& ids) { return port::Llama(fresh).forward(ids); }
};
"""

suite = parity.Suite(cpp="../../examples/llama/llama.h", cpp_source=WITHOUT_CACHE)
suite.module(
    "llama",
    python=model,
    cpp="WithoutCache{port::Llama(parity::weights())}",
    inputs=[(IDS,)],
    xfail="C++ has another epsilon" if float(epsilon) != 1e-6 else None,
)
