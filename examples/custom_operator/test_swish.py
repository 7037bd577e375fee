"""An operator that swish.cpp registers, on one input and all that can be derived from it."""

import torch

import parity


def swish(x, beta=1.0):
    return x * torch.sigmoid(beta * x)


x = torch.randn(4, 10, generator=torch.Generator().manual_seed(0))
suite = parity.Suite(cpp="swish.cpp", devices="cpu")
suite.function("swish", python=swish, cpp="mine::swish", inputs=[(x, 1.5)], vary=True)
