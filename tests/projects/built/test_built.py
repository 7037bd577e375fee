"""Operators that are already built. Each name starts with what it is."""

import ctypes
import time

import torch

import parity

suite = parity.Suite()
x = torch.randn(4, 6, generator=torch.Generator().manual_seed(0))


@torch.library.custom_op("built::square", mutates_args=())
def square(x: torch.Tensor) -> torch.Tensor:
    return x * x


square.register_fake(lambda x: x.new_empty(3))
square.register_autograd(
    lambda context, gradient: 2 * gradient * context.saved_tensors[0],
    setup_context=lambda ctx, inputs, output: ctx.save_for_backward(*inputs),
)


@torch.library.custom_op("built::dense", mutates_args=())
def dense(x: torch.Tensor) -> torch.Tensor:
    return (x * x).contiguous()


dense.register_fake(lambda x: torch.empty_like(x))
suite.function(
    "wrong_strides", python=torch.no_grad(torch.square), cpp=dense, inputs=[(x,)], vary="layout"
)


def crashing(x):
    return x * x if x.is_contiguous() else ctypes.string_at(0)


for name, port, vary in (
    ("wrong_fake", torch.ops.built.square, "layout"),
    ("lost_crash", lambda x: ctypes.string_at(0), None),
    ("lost_hang", lambda x: time.sleep(100), None),
    ("lost_varied", crashing, "layout"),
    ("lost_by_default", crashing, None),
):
    suite.function(name, python=torch.square, cpp=port, inputs=[(x,)], vary=vary)
suite.function("waived", python=torch.square, cpp=square, inputs=[(x,)], allow="opcheck")
large = torch.randn(300, 300)
suite.function("right_large", python=torch.square, cpp=lambda x: x * x, inputs=[(large,)])
