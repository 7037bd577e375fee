"""A user's test file, as written for release 61fecfe. It must go on working unchanged."""

import torch
import torch.nn.functional as F
from torch import nn

import parity

x = torch.linspace(-2, 2, 24).view(4, 6)

suite = parity.Suite(
    cpp_source="""
namespace port {
torch::Tensor swish(torch::Tensor x, double beta) { return x * (beta * x).sigmoid(); }
torch::Tensor naive_softmax(torch::Tensor x) { return x.exp() / x.exp().sum(-1, true); }

struct Fused {
  explicit Fused(const std::map<std::string, torch::Tensor>& weights, double slope)
      : weight(weights.at("0.weight").t()), bias(weights.at("0.bias")), slope(slope) {}
  torch::Tensor forward(torch::Tensor x) { return torch::leaky_relu(x.matmul(weight) + bias, slope); }
  torch::Tensor weight, bias;
  double slope;
};
}
"""
)


def swish(x, beta):
    return x / (1 + torch.exp(-beta * x))


def make():
    return nn.Sequential(nn.Linear(6, 3), nn.LeakyReLU(0.1))


suite.function("swish", python=swish, cpp="port::swish", inputs=[(x, 1.5)], vary=["layout", "size"])
suite.function("softmax", python=lambda x: x.softmax(-1), cpp="port::naive_softmax", inputs=[(x,)])
suite.function(
    "softmax_on_other_values",
    python=lambda x: x.softmax(-1),
    cpp="port::naive_softmax",
    inputs=[(x,)],
    vary="values",
)
suite.module("fused", python=make, cpp="port::Fused(parity::weights(), 0.1)", inputs=[(x,)])
suite.module("fused_wrong", python=make, cpp="port::Fused(parity::weights(), 0.2)", inputs=[(x,)])
suite.function("built", python=F.relu, cpp=torch.ops.aten.relu, inputs=[(x,)])
suite.function(
    "in_any_order",
    python=lambda n: list(range(n)),
    cpp=lambda n: list(range(n))[::-1],
    inputs=[(3,), (5,)],
    normalize=sorted,
)

plain = parity.Suite(
    cpp_source="void halve(float* out, const float* x, int n) { while (n--) out[n] = x[n] / 2; }",
    libtorch=False,
)
plain.function(
    "halve", python=lambda out, x, n: x / 2, cpp="halve", inputs=[(x * 0, x, 24)], vary=True
)
