"""The port that benchmarks/edit_loop.py edits."""

import torch
import torch.nn.functional as F
from torch import nn

import parity


class Block(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.up, self.down = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)

    def forward(self, x):
        return x + self.down(F.gelu(self.up(self.norm(x))))


suite = parity.Suite(cpp=["port.h", "port.cpp"], devices="cpu")
x = torch.randn(2, 8, 64)
suite.module("block", python=lambda: Block(64), cpp="port::Block(64)", inputs=[(x,)])
