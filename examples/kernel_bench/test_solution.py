"""Run it with `--parity-device stand_in`, or on a GPU."""

import torch
from problem import Model
from solution import ModelNew

import parity

WIDTH = 48

suite = parity.Suite(devices=["cuda", "stand_in"])
suite.module(
    "rmsnorm",
    python=lambda: Model(WIDTH),
    cpp=lambda: ModelNew(WIDTH),
    inputs=lambda batch=2, tokens=3: (torch.randn(batch, tokens, WIDTH),),
)
