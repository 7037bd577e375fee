"""One case of `python -m benchmarks.locating_cost`, whose port has a fault."""

import os

import torch
from torch import nn

import parity

kind, number = os.environ.get("COST_CASE", "layers 200").split()
size = int(number)
PLANTED = "the port has another constant"


class Block(nn.Module):
    def __init__(self, slope, share):
        super().__init__()
        self.share = share
        self.linear, self.act = nn.Linear(32, 32), nn.LeakyReLU(slope)

    def forward(self, x):
        return x + self.act(self.linear(x)) * self.share


def deep(last_slope):
    """The fault is as large at any depth. One near the rounding budget takes many more runs."""
    blocks = [Block(0.01, 1 / size) for _ in range(size - 1)]
    return nn.Sequential(*blocks, Block(last_slope, 0.5))


def smoothed(x):
    y, state = torch.empty_like(x), 0
    for at, sample in enumerate(x):
        y[at] = state = 0.8 * state + sample
    return y


torch.manual_seed(0)
if kind == "layers":
    suite = parity.Suite()
    inputs = [(torch.randn(4, 32),)]
    suite.module(
        "deep", python=lambda: deep(0.01), cpp=lambda: deep(0.5), inputs=inputs, xfail=PLANTED
    )
else:
    suite = parity.Suite(cpp="ports.h", libtorch=False)
    originals = {"filtered": lambda x: (x[1:] - 0.8 * x[:-1]).tanh(), "smoothed": smoothed}
    inputs = [(torch.randn(size),)]
    suite.function(kind, python=originals[kind], cpp=kind, inputs=inputs, xfail=PLANTED)
