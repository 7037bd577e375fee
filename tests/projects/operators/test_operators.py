"""Operators and TorchScript, compiled with libtorch. Each name starts with what it is."""

import warnings

import torch
from torch import nn
from torch.jit._freeze import freeze  # torch 2.16 no longer exports these
from torch.jit._script import script
from torch.jit._trace import trace

import parity

suite = parity.Suite(
    cpp="operators.h",
    cpp_source="using torch::Tensor;",
    libraries=["libarchived.a", "libshared.so"],
)
torch.manual_seed(0)
x, image = torch.randn(4, 6), torch.randn(2, 3, 4, 5)


def function(name, python, cpp, *arguments, **keywords):
    suite.function(name, python=python, cpp=cpp, inputs=[arguments], **keywords)


def twice(x):
    return 2 * x


CHANNELS_LAST = "[](Tensor x) { return (2 * x).contiguous(at::MemoryFormat::ChannelsLast); }"
for prefix, vary in (("default", None), ("wrong", "layout")):
    function(f"{prefix}_data_ptr", twice, "ops::doubled", x, vary=vary)
    function(f"{prefix}_channels_last", twice, CHANNELS_LAST, image, vary=vary)
    function(f"{prefix}_alias", lambda x: x * 1, "[](Tensor x) { return x; }", x, vary=vary)
    function(f"{prefix}_scratch", twice, "ops::into_scratch", x, vary=vary)
function("right_unvaried", twice, "ops::doubled", x, vary=False)
function(
    "right_varied", twice, "[](Tensor x) { return ops::doubled(x.contiguous()); }", x, vary=True
)
function("wrong_dangling", twice, "ops::dangling", torch.randn(20, 20))
function("wrong_no_autograd", twice, "mine::forward_only", x)
function("right_for_inference", torch.no_grad(twice), "mine::forward_only", x, vary=False)
function("right_by_name", lambda x, n, s: ((x * s).split(n), 2), "mine::parts", x, [1, 3], 0.5)
for kind in ("archived", "shared"):
    function(f"right_{kind}", lambda n: n + 1, f"{kind}::successor", 1)
for flaw, name in enumerate(
    ("right_cube", "wrong_undefined", "wrong_second", "wrong_incoming", "wrong_spoiling")
):
    function(name, lambda x, _: x**3, "ops::cube", x, flaw, vary="layout")
for name, cpp in (("right", "z.expm1()"), ("wrong", "z.exp() - 1")):
    cpp = f"[](Tensor z) {{ return {cpp}; }}"
    function(f"{name}_complex", torch.expm1, cpp, torch.complex(x, x.flip(0)), vary=True)
function("right_half", lambda x, out, n: x / 2, "ops::halve", x.half(), x.half() * 0, 24)
for name, keeps_all in (("right_threads", True), ("wrong_threads", False)):
    function(name, lambda x, _: x.sum(), "ops::total", x, keeps_all)
for how, name in enumerate(("right_check", "right_throw", "wrong_at", "wrong_view")):
    cpp = f"[](Tensor x) {{ return ops::row_sums(x, {how}); }}"
    function(name, lambda x: x.sum(-1), cpp, x, vary="size")
for name, resolved in (("right_conjugate", "z.resolve_conj()"), ("wrong_conjugate", "z")):
    cpp = f"[](Tensor z) {{ return ops::stored_imaginary_parts({resolved}); }}"
    function(name, lambda z: z.detach().imag * 1, cpp, torch.complex(x[0], x[1]).conj(), vary=False)
function(
    "right_negative",
    lambda x: x.is_neg(),
    "[](Tensor x) { return x.is_neg(); }",
    torch._neg_view(x),
)


class Gain(nn.Module):
    def __init__(self):
        super().__init__()
        self.gain = nn.Parameter(torch.ones(6))
        self.register_buffer("peak", torch.zeros(6))

    def forward(self, x):
        self.peak.copy_(x.detach().abs().amax(0))
        return x * self.gain


for name in ("right_cleared", "wrong_gradient", "wrong_buffer"):
    cpp = f'ops::Gain("{name.partition("_")[2]}")'
    suite.module(name, python=Gain, cpp=cpp, inputs=[(x,)])


def attend(x, mask):
    return nn.MultiheadAttention(6, 2)(x, x, x, attn_mask=mask)[0]


ATTEND = """[](Tensor x, Tensor mask) {{
  return std::get<0>(torch::nn::MultiheadAttention(6, 2)(x, x, x, Tensor(), true, {}));
}}"""
causal = torch.ones(4, 4, dtype=torch.bool).triu(1)
function("trapped", attend, ATTEND.format("mask"), x[:, None], causal)
function("not_trapped", attend, ATTEND.format("mask.t()"), x[:, None], (~causal).log())


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.drop, self.last = nn.Linear(6, 8), nn.Dropout(), nn.Linear(8, 3)

    def forward(self, x):
        hidden = self.drop(self.first(x).tanh())
        return self.last(hidden - hidden.mean(0) if x.shape[0] > 2 else hidden)


net = Net().eval()
with warnings.catch_warnings(action="ignore"):
    scripted = script(net)
    scripted.save("scripted.pt")
    freeze(scripted).save("frozen.pt")
    trace(net, x).save("traced.pt")
    trace(Net().train(), x, check_trace=False).save("in training.pt")
for name, python, cpp, vary in (
    ("right_scripted", Net, "scripted.pt", True),
    ("right_expression", net, 'torch::jit::load("scripted.pt")', None),
    ("right_scripted_original", scripted, "scripted.pt", None),
    ("right_frozen", net, "frozen.pt", None),
    ("wrong_frozen_branch", net, "traced.pt", "size"),
    ("default_frozen_branch", net, "traced.pt", None),
    ("wrong_frozen_mode", net, "in training.pt", None),
):
    suite.module(name, python=python, cpp=cpp, inputs=[(x,)], vary=vary)
