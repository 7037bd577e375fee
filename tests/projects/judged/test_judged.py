"""Ports whose verdict is hard to get right. Each name starts with what it is."""

from itertools import count

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn, randn

import parity

suite = parity.Suite(cpp="numerics.h", cpp_source="using torch::Tensor;")
torch.manual_seed(0)
x = randn(8, 16)


def function(name, python, cpp, *inputs, **keywords):
    suite.function(name, python=python, cpp=cpp, inputs=inputs, **keywords)


for name, beta in (("wrong_tiny", 0.99), ("right_tiny", 0.999)):
    function(
        name,
        lambda v, g: v.mul_(0.999).addcmul_(g, g, value=0.001),
        f"[](Tensor v, Tensor g) {{ return num::second_moment(v, g, {beta}); }}",
        (torch.zeros(64), randn(64) / 100),
    )
for name, offset in (("wrong_tiny_number", 0), ("right_tiny_number", 1)):
    function(
        name,
        lambda step: 2e-5 * min(1, (step + 1) / 500),
        f"[](int step) {{ return num::warmup(step, {offset}); }}",
        *((step,) for step in range(1, 700)),
    )
function(
    "right_number_that_cancels",
    lambda step: 5e-4 * (1 + np.cos(np.pi * step / 1000)),
    "num::cosine",
    *((step,) for step in range(1001)),
)


class Mlp(nn.Module):
    def __init__(self):
        super().__init__()
        self.up, self.down = nn.Linear(64, 256), nn.Linear(256, 64)
        self.bfloat16().requires_grad_(False)

    def forward(self, x):
        return x + self.down(F.gelu(self.up(x)))


for name in ("wrong_silu", "wrong_no_bias", "right_erf"):
    cpp = f'num::Mlp("{name[6:]}")'
    suite.module(name, python=Mlp, cpp=cpp, inputs=[(randn(8, 64).bfloat16(),)])

for name, spread in (("wrong_same_draws", "lv.exp()"), ("right_same_draws", "lv.exp().sqrt()")):
    function(
        name,
        lambda mu, lv: mu + torch.randn_like(mu) * (0.5 * lv).exp(),
        f"[](Tensor mu, Tensor lv) {{ return mu + torch::randn(mu.sizes()) * {spread}; }}",
        (x, randn(8, 16)),
    )
function(
    "wrong_temperature",
    lambda x: torch.multinomial((x / 2).softmax(1), 4),
    "[](Tensor x) { return torch::multinomial((x * 2).softmax(1), 4); }",
    (x,),
)
function(
    "right_transposed_draws",
    lambda x: x + randn(8, 16),
    "[](Tensor x) { return x + torch::randn({16, 8}).t(); }",
    (x,),
)
function(
    "wrong_beside_other_draws",
    lambda x: (randn(8, 16), x.mean()),
    "[](Tensor x) { return std::pair(torch::randn({16, 8}).t(), x.sum()); }",
    (x,),
)


def train(x, y):
    model, losses = nn.Linear(x.shape[1], 1), []
    optimizer = torch.optim.SGD(model.parameters(), 0.05)
    for _ in range(10):
        optimizer.zero_grad()
        loss = F.mse_loss(model(x.detach()), y.detach())
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return losses


for name, zeroes in (("wrong_training_loop", "false"), ("right_training_loop", "true")):
    cpp = f"[](Tensor x, Tensor y) {{ return num::train(x, y, {zeroes}); }}"
    function(name, train, cpp, (x, randn(8, 1)))

for name, given in (("wrong_no_detach", "x"), ("right_detach", "x.detach()")):
    cpp = f"[](Tensor x) {{ return {given} * 0.99; }}"
    function(name, lambda x: x.detach() * 0.99, cpp, (x.clone().requires_grad_(),))


def doubled(given, out):
    out[:] = [2 * value for value in given]


for name, is_right in (("wrong_filled_list", "false"), ("right_filled_list", "true")):
    cpp = f"[](const std::vector<float>& in, std::vector<float>& out) {{ num::doubled(in, out, {is_right}); }}"
    function(name, doubled, cpp, ([0.1, 0.2, 0.3], [0.0] * 3))
for name, taken in (("wrong_sorted_copy", ""), ("right_sorted", "&")):
    cpp = f"[](std::vector<int>{taken} items) {{ std::ranges::sort(items); }}"
    function(name, lambda items: items.sort(), cpp, ([3, 1, 2],))
for name, body in (("wrong_array_untouched", "x = x * 2;"), ("right_array", "x.mul_(2);")):
    function(
        name,
        lambda a: a.__imul__(2) is None,
        f"[](Tensor x) {{ {body} return false; }}",
        (x.numpy(),),
    )
function(
    "wrong_changes_a_dict",
    lambda box: 1,
    "[](num::Box& box) { return ++box.width - 1; }",
    ({"width": 1},),
)
function(
    "right_reads_a_dict", lambda box: 1, "[](num::Box& box) { return box.width; }", ({"width": 1},)
)

function(
    "right_says_float",
    lambda h, w: h.float() @ w.float().t(),
    "[](Tensor h, Tensor w) { return (h.unsqueeze(1) * w).sum(-1); }",
    (randn(16, 768), randn(32, 768)),
)
function(
    "right_mean_loop",
    lambda x: x.mean().item(),
    "[](Tensor x) { return num::mean(x.contiguous()); }",
    *((randn(256),) for _ in range(40)),
)
function(
    "right_float32_as_double",
    lambda logits, labels: F.cross_entropy(logits, labels).item(),
    "num::cross_entropy",
    *((randn(8, 10), torch.randint(10, (8,))) for _ in range(10)),
)


class Total:
    def __init__(self):
        self.total = torch.zeros(16)

    def add(self, x):
        self.total = self.total + x.sum(0)
        return self.total


batches = [("add", randn(64, 16)) for _ in range(300)]
suite.trace("right_long_trace", python=Total, cpp="num::Total{0}", calls=batches)
suite.trace("wrong_long_trace", python=Total, cpp="num::Total{200}", calls=batches)
function(
    "right_more_exact",
    lambda q, k, v: (q @ k.mT / 32**0.5).softmax(-1) @ v,
    "[](Tensor q, Tensor k, Tensor v) { return torch::scaled_dot_product_attention(q, k, v); }",
    tuple((3 * randn(2, 4, 64, 32)).bfloat16() for _ in range(3)),
)
for name, fields in (
    ("right_struct", "x.sin(), x.cos()"),
    ("wrong_struct_order", "x.cos(), x.sin()"),
):
    cpp = f"[](Tensor x) {{ return num::Encoded{{x * 2, {fields}}}; }}"
    function(
        name, lambda x: (x * 2, x.sin(), x.cos()), cpp, (x,), invariants=lambda r: len(r[0]) == 8
    )

calls = count(1)
function(
    "right_keeps_a_state",
    lambda x: next(calls) * x.softmax(1),
    "[](Tensor x) { static int calls = 0; return ++calls * (x.exp() / x.exp().sum(1, true)); }",
    *[(x,)] * 40,
)

image = torch.arange(12, dtype=torch.uint8)
function("wrong_uint8", lambda x: x, "[](Tensor x) { return x + 1; }", (image,), atol=1)
function(
    "wrong_tie",
    lambda x: x.relu().argmin(1),
    "[](Tensor x) { return 15 - x.relu().flip(1).argmin(1); }",
    (x,),
)
function(
    "little_mostly_refused",
    lambda n: torch.ones(-n).numel(),
    "[](int n) { return torch::ones(-n).numel(); }",
    *((n,) for n in range(100)),
)
function("little_constant", lambda x: (x - 99).relu(), "[](Tensor x) { return x * 0; }", (x,))
function(
    "little_nan",
    lambda x: (x - 99).log(),
    "[](Tensor x) { return (x - 99).sqrt(); }",
    (x.half().long(),),
)
suite.module(
    "little_frozen",
    python=lambda: nn.Linear(16, 2).requires_grad_(False),
    cpp="torch::nn::Linear(16, 2)",
    inputs=[(x,)],
)

HUGE = 1 << 60
function(
    "lost_memory_both",
    lambda n: torch.empty(n).numel(),
    "[](int64_t n) { return torch::empty(n).numel(); }",
    (1,),
    (HUGE,),
)
function(
    "lost_memory_cpp",
    lambda n: 1 // n,
    '[](int n) { TORCH_CHECK_WITH(OutOfMemoryError, n, "no room"); return 1; }',
    (1,),
    (0,),
)
function(
    "lost_memory_python",
    lambda n: len(bytes(n)),
    "[](int64_t n) { TORCH_CHECK(n < 9); return n; }",
    (1,),
    (HUGE,),
)
