"""A library in a CMake project. Configure that first, as docs/teams.md shows."""

import torch

import parity

suite = parity.Suite(cpp="include/acme/norm.h", cmake="build", target="acme")
norm, x = torch.nn.RMSNorm(64, eps=1e-6), torch.randn(8, 64)
suite.module("norm", python=norm, cpp='acme::Norm(parity::weights().at("weight"))', inputs=[(x,)])
