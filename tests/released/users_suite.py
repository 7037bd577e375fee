"""A user's test file, as written for release 4bdfe49. It must go on working unchanged."""

from functools import partial

import torch
import torch.nn.functional as F
from torch import nn

import parity

suite = parity.Suite(
    cpp_source="""
namespace port {
int64_t pad(int64_t size, int64_t multiple) { return (size + multiple - 1) / multiple * multiple; }
torch::Tensor gate(torch::Tensor x) { return x * x.sigmoid(); }
torch::Tensor gate_a_little_off(torch::Tensor x) { return gate(x) + 1e-3; }

struct Block : torch::nn::Module {
  explicit Block(double slope) : slope(slope) {}
  torch::Tensor forward(torch::Tensor x) { return head(torch::leaky_relu(body(x), slope)); }
  double slope;
  torch::nn::Linear body = register_module("body", torch::nn::Linear(4, 8));
  torch::nn::Linear head = register_module("head", torch::nn::Linear(8, 2));
};

struct Counter {
  int64_t add(int64_t amount) { return total += amount; }
  int64_t total = 0;
};
}
"""
)
x = torch.linspace(-2, 2, 12).view(3, 4)


def pad(size, multiple=128):
    return -(-size // multiple) * multiple


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.features, self.act, self.head = nn.Linear(4, 8), nn.LeakyReLU(0.1), nn.Linear(8, 2)

    def forward(self, x):
        return self.head(self.act(self.features(x)))


class Counter:
    total = 0

    def add(self, amount):
        self.total += amount
        return self.total


sizes = [(50257,), (1, 17), parity.call(5, multiple=4)]
suite.function("pad", python=pad, cpp="port::pad", inputs=sizes, invariants=lambda size: size > 0)
suite.function("gate", python=F.silu, cpp="port::gate", inputs=[(x,), (x.t(),)])

gate = partial(suite.function, python=F.silu, cpp="port::gate_a_little_off", inputs=[(x,)])
gate("gate_off")
gate("gate_tolerated", rtol=0, atol=1e-2)
gate("gate_expected", xfail="it adds 1e-3")
gate("gate_not_positive", rtol=0, atol=1e-2, invariants=[lambda output: (output > 0).all()])

block = partial(suite.module, python=Block, inputs=[(x,)], rename={"features": "body"})
block("block", cpp="port::Block(0.1)", modes=["eval", "train"])
block("block_wrong_slope", cpp="port::Block(0.5)")

calls = [("add", 2), ("add", parity.call(amount=3)), ("total",)]
suite.trace("counter", python=Counter, cpp="port::Counter()", calls=calls)

suite.add(
    {
        "module_name": "Linear",
        "constructor_args": (4, 2),
        "cpp_constructor_args": "torch::nn::LinearOptions(4, 2)",
        "input_size": (3, 4),
    }
)
suite.function("softmax", python=partial(F.softmax, dim=1), inputs=[(x,)])
