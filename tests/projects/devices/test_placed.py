"""What goes wrong only on a device that is not the CPU, each beside a port that is right."""

import torch
import torch.nn.functional as F
from torch import nn

import parity

suite = parity.Suite(cpp="placed.h")
x = torch.linspace(1, 2, 6).view(2, 3)


def function(name, python, cpp, *inputs):
    suite.function(name, python=python, cpp=cpp, inputs=list(inputs) or [(x,)])


def ramp(x):
    return x + torch.arange(3, device=x.device)


function("ramp", ramp, "port::ramp")
function("ramp_on_cpu", ramp, "port::ramp_on_cpu")
function("both_on_cpu", lambda x: x + torch.arange(3), "port::ramp_on_cpu")
function("number_and_indices", lambda x: (x + x).flip(0), "port::reversed_twice")
function("result_on_cpu", lambda x: x.clone(), "[](torch::Tensor x) { return x.cpu().clone(); }")
function("first", lambda x: x[0, 0].item(), "port::first")
function("first_by_pointer", lambda x: x[0, 0].item(), "port::first_by_pointer")
function(
    "draws", lambda x: F.dropout(x), "[](torch::Tensor x) { return torch::dropout(x, 0.5, true); }"
)
function(
    "drifts",
    lambda x: x * 2,
    "[](torch::Tensor x) { static int calls = 0; return x * (calls++ ? 2.015 : 2); }",
)
function(
    "beside_noise",
    lambda x: x.detach() + torch.normal(0.0, 1.0, x.shape, device=x.device),
    "[](torch::Tensor x) { return 1.5 * x + torch::normal(0, 1, x.sizes(), {}, x.options()); }",
)
function(
    "from_nothing",
    lambda n: torch.arange(n, device=parity.device()),
    "[](int n) { return torch::arange(n, parity::device()); }",
    (3,),
)
function(
    "lengths",
    lambda x, lengths: nn.utils.rnn.pack_padded_sequence(x, lengths).data,
    "port::packed",
    (x, parity.on_cpu(torch.tensor([2, 2, 1]))),
)


def look_up(table, ids):
    return F.embedding(ids, table)


ids = [(x, torch.tensor(row)) for row in ([0, 1], [2, 0], [1, 1])]
function("both_assert", look_up, "port::look_up", *ids)
function("cpp_asserts", lambda table, ids: look_up(table, ids.clamp(max=1)), "port::look_up", *ids)
function("python_asserts", look_up, "port::look_up_clamped", *ids)


def checked_look_up(table, ids):
    if ids.max() >= len(table):
        raise ValueError("no such token")
    return look_up(table, ids)


function("check_dropped", checked_look_up, "port::look_up", *ids)
function(
    "first_device",
    lambda x: x.clone(),
    "[](torch::Tensor x) { return x.to(at::Device(x.device().type(), 0)).clone(); }",
)


class Scaled(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc = nn.Linear(3, 3)
        self.register_buffer("scale", torch.arange(3.0), persistent=False)

    def forward(self, x):
        return self.fc(x) * self.scale


held = Scaled()
suite.module("unregistered", python=Scaled, cpp="port::Scaled(false)", inputs=[(x,)])
suite.module("held", python=held, cpp="port::Scaled(true)", inputs=[(x,)])
function(
    "held_is_back", lambda: held.fc.weight.is_cpu and held.scale.is_cpu, "[] { return true; }", ()
)
