"""The rounding budget, with Python in the port's place: it passes right code, and no fault."""

import random

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from mimic import function, judged
from torch import nn
from torch.utils._python_dispatch import _get_current_dispatch_mode

from parity.core.model.observation import CONSTRUCTION
from parity.judge.random_rounding import RandomRounding

DTYPES = [torch.float32, torch.float16, torch.bfloat16]


def randn(*shape, dtype=torch.float32, scale=1.0, seed=0):
    return (torch.randn(shape, generator=torch.Generator().manual_seed(seed)) * scale).to(dtype)


def norm(x):
    return F.layer_norm(x, x.shape[-1:])


def norm_by_hand(x, unbiased=False):
    return (x - x.mean(-1, True)) / (x.var(-1, unbiased, True) + 1e-5).sqrt()


def gelu_by_hand(x):
    return 0.5 * x * (1 + torch.erf(x * 0.5**0.5))


def softmax_by_hand(x):
    exponentials = (x - x.amax(-1, True)).exp()
    return exponentials / exponentials.sum(-1, True)


def causal(x):
    return x.masked_fill(torch.ones_like(x).triu(1).bool(), -torch.inf)


PAIRS = {
    "norm": (norm, norm_by_hand, lambda x: norm_by_hand(x, unbiased=True)),
    "gelu": (F.gelu, gelu_by_hand, F.silu),
    "masked": (
        lambda x: causal(x * 4).softmax(-1),
        lambda x: softmax_by_hand(causal(x * 4)),
        lambda x: softmax_by_hand(causal(x * 3.5)),
    ),
    "in_place": (
        lambda x: x[:, 1::2].mul_(0.9).add_(0.3),
        lambda x: x[:, 1::2].add_(0.3 / 0.9).mul_(0.9),
        lambda x: x[:, 1::2].add_(0.3).mul_(0.9),
    ),
    "number": (
        lambda x: x[0].var().item(),
        lambda x: x[0].float().var().item(),
        lambda x: x[0].var(unbiased=False).item(),
    ),
    "list": (
        lambda x: x.mean(0).tolist(),
        lambda x: (x.float().flip(0).sum(0) / 16).tolist(),
        lambda x: (x.sum(0) / 15).tolist(),
    ),
}


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", PAIRS)
def test_right_code_passes_and_a_fault_does_not(name, dtype):
    original, right, wrong = PAIRS[name]
    x = randn(16, 16, dtype=dtype)
    assert [function(original, port, x).status for port in (right, wrong)] == ["agree", "differ"]


@pytest.mark.parametrize("scale", [1e-30, 1e-8, 1, 1e20])
def test_the_verdict_is_the_same_at_any_scale(scale):
    x = randn(64, scale=scale)
    ports = (lambda x: x * (1 / 3), lambda x: x * 0.3333)
    assert [function(lambda x: x / 3, port, x).status for port in ports] == ["agree", "differ"]


@pytest.mark.parametrize(("dtype", "fault"), [(torch.float32, 1e-3), (torch.bfloat16, 0.25)])
def test_one_wrong_element_in_a_large_tensor(dtype, fault):
    def port(x):
        result = norm_by_hand(x.detach())
        result[300, 7] += fault
        return result

    [difference] = function(
        lambda x: norm(x.detach()), port, randn(512, 512, dtype=dtype)
    ).differences
    assert difference.detail.startswith("1 of 262144 values differ; worst at [300, 7]")
    assert difference.budgets > 1 and "rounding budgets" in difference.detail


def test_huge_values_cover_for_no_fault_in_small_ones():
    scales = torch.tensor([1e9, 1e9, 1e9, 1.0])
    off = torch.tensor([1, 1, 1, 1.001])
    assert (
        function(lambda x: x * scales, lambda x: x * scales * off, randn(32, 4)).status == "differ"
    )


@pytest.mark.parametrize(("count", "status"), [(100_000, "agree"), (99_900, "differ")])
def test_a_long_sum_in_a_plain_loop(count, status):
    x = torch.rand(100_000, generator=torch.Generator().manual_seed(0))
    port = lambda x: float(np.cumsum(x.detach().numpy()[:count], dtype=np.float32)[-1])  # noqa: E731
    assert function(lambda x: x.sum().item(), port, x).status == status


@pytest.mark.parametrize("dtype", DTYPES)
def test_a_relu_that_flips_in_a_gradient_is_rounding_and_a_detach_is_not(dtype):
    def network(x, nudge=0.0, first=lambda x: x):
        # One unit lies within rounding of zero, on either side of it.
        edge = x[0, 0].detach() * (1 / 3 + nudge * torch.finfo(dtype).eps)
        return (first(x / 3 - edge).relu() + x * 0.5) @ randn(8, 8, dtype=dtype, seed=1)

    x = randn(4, 8, dtype=dtype)
    assert function(network, lambda x: network(x, nudge=-0.3), x).status == "agree"
    found = function(network, lambda x: network(x, first=torch.detach), x).differences
    assert [difference.aspect for difference in found] == ["input_grad"]


@pytest.mark.parametrize("dtype", DTYPES)
def test_an_exact_tie_is_not_blurred(dtype):
    x = torch.tensor([0.25, 0.75, 1.25, 0.3], dtype=dtype)
    half_up = lambda x: (x / 0.5 + 0.5).floor()  # noqa: E731
    assert function(lambda x: (x / 0.5).round(), half_up, x).status == "differ"


def test_what_changes_from_run_to_run_is_not_taken_for_rounding():
    generator = random.Random(0)
    [difference, *_] = function(
        lambda x: x + generator.random(), lambda x: x + 0.5, randn(64)
    ).differences
    assert "Python gives another value when it runs again" in difference.detail


def test_a_numpy_original_gets_a_fixed_share_of_its_values():
    original = lambda x: np.tanh(x.detach().numpy())  # noqa: E731
    ports = (lambda x: 2 * (2 * x.detach()).sigmoid() - 1, lambda x: x.detach().tanh() * 1.0001)
    assert [function(original, port, randn(64)).status for port in ports] == ["agree", "differ"]


def test_equal_bits_cost_no_run_with_random_rounding():
    modes = set()
    original = lambda x: modes.add(type(_get_current_dispatch_mode())) or x.exp()  # noqa: E731
    result = function(original, torch.exp, randn(8))
    assert (result.status, result.excuses, result.notes) == ("agree", {}, ())
    assert RandomRounding not in modes


@pytest.mark.parametrize(("atol", "status"), [(0.2, "agree"), (0, "differ")])
def test_a_users_tolerance_replaces_the_budget(atol, status):
    x = randn(16, 16, dtype=torch.bfloat16)
    assert function(norm, norm_by_hand, x, atol=atol, rtol=0).status == status


def test_a_tolerance_that_applies_to_nothing_is_noted():
    result = function(torch.argmax, torch.argmax, randn(8), atol=1)
    assert result.notes == (
        "`rtol` and `atol` did not apply to the outputs: integers compare exactly",
    )


def test_a_budget_that_could_hide_anything_proves_little():
    def chaos(x, step=lambda x: 3.9 * x * (1 - x)):
        for _ in range(100):
            x = step(x.detach())
        return x

    result = function(chaos, lambda x: chaos(x, lambda x: 3.9 * (x - x * x)), randn(64).sigmoid())
    assert result.status == "unproven" and "could hide a gross fault" in result.message


class Average:
    def __init__(self, rate=0.1):
        self.rate, self.total = rate, torch.zeros(8)

    def add(self, x):
        self.total = self.total + self.rate * x
        return self.total


class Counted(Average):
    """Exact, where the original's rounding adds up in one direction."""

    count = 0

    def add(self, x):
        self.count += 1
        return (self.count * self.rate * x.double()).float()


@pytest.mark.parametrize(("rate", "status"), [(0.1, "agree"), (0.1001, "differ")])
def test_errors_add_up_over_a_trace(rate, status):
    calls = [("add", randn(8))] * 400
    assert judged("trace", Average, lambda: Counted(rate), calls=calls).status == status


def test_random_rounding_changes_no_draw_no_input_and_no_statistic_in_eval_mode():
    x, layer = randn(8, 4), nn.BatchNorm1d(4).eval()
    layer.running_mean += 0.3
    before = x.clone(), layer.running_mean.clone()
    torch.manual_seed(0)
    plain = F.dropout(layer(x)), torch.rand(1)
    torch.manual_seed(0)
    with RandomRounding(0):
        moved = F.dropout(layer(x)), torch.rand(1)
    torch.testing.assert_close(moved, plain)
    assert not moved[0].equal(plain[0]) and moved[1].equal(plain[1])
    assert x.equal(before[0]) and layer.running_mean.equal(before[1])


@pytest.mark.parametrize(("others", "status"), [([1, 2], "agree"), ([-50, 7], "differ")])
def test_an_overflow_that_rounding_decides_excuses_only_its_own_place(others, status):
    x = torch.tensor([32752, 0.5, 1], dtype=torch.float16)
    port = lambda x: torch.tensor([torch.inf, *others]).half()  # noqa: E731
    original = lambda x: x.detach() * 0.99999 * 2.00001  # noqa: E731
    assert function(original, port, x, vary=False).status == status


def test_a_nan_is_no_rounding():
    assert (
        function(torch.exp, lambda x: x.exp().where(x < 1, torch.nan), randn(64)).status == "differ"
    )


@pytest.mark.parametrize(("rest", "status"), [(0, "unproven"), (1e-3, "differ")])
def test_what_is_left_of_terms_that_cancel(rest, status):
    x = randn(8, dtype=torch.float64)
    assert (
        function(lambda x: (x + 1e9 / 3) - 1e9 / 3 - x, lambda x: x * 0 + rest, x).status == status
    )


class Positions(nn.Module):
    def __init__(self, rates):
        super().__init__()
        self.table = (torch.arange(2000.0)[:, None] * rates(torch.arange(8) / 8)).sin()

    def forward(self):
        return self.table


@pytest.mark.parametrize(("base", "status"), [(10_000, "agree"), (10_100, "differ")])
def test_a_table_that_the_constructor_computes(base, status):
    port = lambda: Positions(lambda n: (-n * np.log(base)).exp())  # noqa: E731
    assert (
        judged("module", lambda: Positions(lambda n: 1 / 10_000**n), port, inputs=[()]).status
        == status
    )


def test_weights_that_a_constructor_draws_get_no_errors():
    def weights():
        torch.manual_seed(0)
        return nn.init.trunc_normal_(torch.empty(64, dtype=torch.bfloat16), std=0.02)

    with RandomRounding(0).around(CONSTRUCTION):
        moved = weights()
    assert moved.equal(weights())


def test_a_kernel_with_a_workspace_keeps_its_dtype():
    layer, x = nn.LSTM(8, 16).bfloat16(), randn(20, 2, 8, dtype=torch.bfloat16).requires_grad_()
    [plain] = torch.autograd.grad(layer(x)[0].sum(), x)
    with RandomRounding(0):
        [moved] = torch.autograd.grad(layer(x)[0].sum(), x)
    assert 0 < (moved - plain).norm() / plain.norm() < 0.05


def top_three(x):
    return x.masked_fill(x < x.topk(3).values[..., -1:], -1e9)


@pytest.mark.parametrize("finish", [torch.clone, lambda x: x.log_softmax(-1)])
@pytest.mark.parametrize(("scale", "status"), [(1 / 0.7, "agree"), (1.5, "differ")])
def test_a_mask_covers_for_no_fault(finish, scale, status):
    original = lambda x: finish(top_three(x.detach() / 0.7))  # noqa: E731
    assert (
        function(original, lambda x: finish(top_three(x.detach() * scale)), randn(8, 100)).status
        == status
    )


def test_a_number_that_was_cut_short_is_not_taken_for_a_float32():
    assert (
        function(lambda a, b: a / b, lambda a, b: float(a // b), 10_000_001, 3).status == "differ"
    )


def test_a_loop_that_runs_until_it_converges_ends():
    def root(x):
        guess = x = x.detach()
        while ((better := (guess + x / guess) / 2) - guess).abs().max() >= 1e-6:
            guess = better
        return (better * 50).sin()

    x = randn(256).abs() * 3 + 1
    assert function(root, lambda x: (x.detach().sqrt() * 50).sin(), x).status == "agree"


def test_a_probability_stays_one_under_random_rounding():
    weight = randn(16, 768, seed=1)
    original = lambda h: torch.distributions.Bernoulli((h @ weight.T).sigmoid()).mean  # noqa: E731
    port = lambda h: (h.unsqueeze(1) * weight).sum(-1).sigmoid()  # noqa: E731
    assert function(original, port, randn(64, 768)).status == "agree"


class Mean:
    def __init__(self, dtype):
        self.total, self.count = torch.zeros(64, dtype=dtype), 0

    def add(self, x):
        self.total, self.count = self.total + x, self.count + 1

    def copy_to(self, out):
        out.copy_(self.total / self.count)


@pytest.mark.parametrize(
    ("dtype", "status"), [(torch.float64, "agree"), (torch.bfloat16, "differ")]
)
def test_a_total_in_16_bits_is_no_rounding_of_one_in_float32(dtype, status):
    rows = (randn(120, 64) + 3).bfloat16()
    calls = [*(("add", row) for row in rows), ("copy_to", rows[0])]
    result = judged("trace", lambda: Mean(torch.float32), lambda: Mean(dtype), calls=calls)
    assert (result.status, result.proving_samples) == (status, 1)


@pytest.mark.parametrize(("factor", "status"), [(1, "agree"), (1.001, "differ")])
def test_a_sharp_softmax_may_be_computed_from_its_logsumexp(factor, status):
    scores = 100 + 30 * torch.randn(40, 20, generator=torch.Generator().manual_seed(0))

    def port(x):
        return (x - x.logsumexp(-1, True)).exp().detach() * factor

    assert function(lambda x: x.softmax(-1).detach(), port, scores).status == status


@pytest.mark.parametrize(("scale", "status"), [(0.5, "agree"), (0.6, "differ")])
def test_attention_may_be_written_out_in_16_bits(scale, status):
    """With equal values, the scores' gradient cancels. Python computes it in float32."""
    query, key = randn(2, 6, 5, 4, dtype=torch.bfloat16)
    equal = randn(6, 1, 4, dtype=torch.bfloat16, seed=1).repeat(1, 5, 1)
    other = randn(6, 5, 4, dtype=torch.bfloat16, seed=2)

    def port(query, key, value):
        return (query @ key.mT * scale).softmax(-1) @ value

    inputs = [(query, key, equal), (query, key, other)]
    result = judged("function", F.scaled_dot_product_attention, port, inputs=inputs)
    assert result.status == status
