"""What a GPU's allocator would hide, and what cuDNN would refuse."""

import torch
from torch import nn

import parity

suite = parity.Suite(cpp="placed.h")
x = torch.linspace(1, 2, 6).view(2, 3)


def padded(x):
    return torch.cat([x.detach(), torch.zeros_like(x)])


def function(name, cpp):
    suite.function(name, python=padded, cpp=cpp, inputs=[(x,)], vary=False)


PADS = """[](torch::Tensor x) {{
  auto out = {};
  out.narrow(0, 0, 2).copy_(x.detach());
  return out;
}}"""
function("unwritten_empty", PADS.format("torch::empty({4, 3}, x.options())"))
function("unwritten_like", PADS.format("torch::empty_like(x.repeat({2, 1}))"))
function("unwritten_growth", "[](torch::Tensor x) { return x.detach().clone().resize_({4, 3}); }")
function(
    "written_growth",
    "[](torch::Tensor x) { auto y = x.detach().clone().resize_({4, 3}); y.slice(0, 2).zero_();"
    " return y; }",
)


def grown(x, clears):
    out = x.detach().clone().resize_(4, 3)
    if clears:
        out[2:].zero_()
    return out


@torch.library.custom_op("habits::padded", mutates_args=())
def padded_operator(x: torch.Tensor) -> torch.Tensor:
    out = x.new_empty(4, 3)
    out[:2] = x
    return out


function("unwritten_in_operator", lambda x: padded_operator(x.detach()))
function("unwritten_growth_built", lambda x: grown(x, clears=False))
function("written_growth_built", lambda x: grown(x, clears=True))

weights = torch.linspace(-1, 1, 12).view(4, 3), torch.linspace(-1, 1, 4).view(4, 1)


def fused(x, of_input, of_state):
    start = x.new_zeros(1, 1, 1)
    options = False, 1, 0.0, False, False, False
    return torch.lstm(x[:, None], (start, start), (of_input, of_state), *options)[0][-1]


def stepwise(x, of_input, of_state):
    state = (x.new_zeros(1, 1),) * 2
    for row in x:
        state = torch.lstm_cell(row[None], state, of_input, of_state)
    return state[0]


FUSED = """[](torch::Tensor x, torch::Tensor of_input, torch::Tensor of_state) {
  const auto start = x.new_zeros({1, 1, 1});
  const auto all = torch::lstm(x.unsqueeze(1), {start, start}, {of_input, of_state}, false, 1, 0.0,
                               false, false, false);
  return std::get<0>(all)[-1];
}"""
for name, python, cpp in (("in_python", fused, stepwise), ("in_cpp", stepwise, FUSED)):
    suite.function(f"lstm_{name}", python=python, cpp=cpp, inputs=[(x, *weights)], vary=False)
suite.module(
    "gru", python=lambda: nn.GRU(3, 2), cpp="torch::nn::GRU(3, 2)", inputs=[(x[None],)], vary=False
)
suite.function(
    "cudnn_stays_on",
    python=lambda: torch.backends.cudnn.enabled,
    cpp="[] { return at::globalContext().userEnabledCuDNN(); }",
    inputs=[()],
    invariants=bool,
)
