"""Ports that keep to torch's stable ABI. Each name starts with what it is."""

import torch
from torch.jit._trace import trace

import parity

suite = parity.Suite(cpp="stable.h", cflags="-DTORCH_TARGET_VERSION=0x020a000000000000")
x = torch.linspace(1, 2, 6).view(2, 3)


def function(name, python, cpp, *arguments, **keywords):
    suite.function(name, python=torch.no_grad(python), cpp=cpp, inputs=[arguments], **keywords)


function("right_result", lambda x, factor: x * factor, "port::scaled", x, 2.0)
function("wrong_result", lambda x, factor: x + factor, "port::scaled", x, 2.0)
function("right_out", lambda out, x, factor: x * factor, "port::scale_into", x * 0, x, 2.0)
function("wrong_out", lambda out, x, factor: x + factor, "port::scale_into", x * 0, x, 2.0)
function("right_view", lambda x, n: x.detach().view(n), "port::viewed", x, [6], vary=False)
function("wrong_view", lambda x, n: x.detach().reshape(n), "port::viewed", x, [6])

trace(torch.nn.Tanh(), x).save("tanh.pt")
suite.module("right_beside_torchscript", python=torch.nn.Tanh, cpp="tanh.pt", inputs=[(x,)])
