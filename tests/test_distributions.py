"""Ports that draw other random numbers than their originals."""

import pytest
import torch
import torch.nn.functional as F
from mimic import checked, judged
from torch import nn

from parity.core.model.case import Checks
from parity.judge.distributions import Samples, other_distributions, smallest_factor

x = torch.randn(3, 8, generator=torch.Generator().manual_seed(0))
EPS = torch.finfo(torch.float32).eps


def runs(draw, seed):
    torch.manual_seed(seed)
    return torch.stack([draw() for _ in range(512)]).double()


def found(python, cpp, seed=0, eps=EPS):
    samples = Samples(runs(python, 2 * seed), runs(cpp, 2 * seed + 1), eps)
    return other_distributions([samples], Checks())


def kept(p, shape=x.shape):
    return torch.rand(shape) > p


RIGHT = {
    "dropout": (lambda: F.dropout(x, 0.1), lambda: x * kept(0.1) * (1 / 0.9)),
    "rare": (lambda: F.dropout(x, 0.002), lambda: x * kept(0.002) / 0.998),
    "normal": (lambda: torch.randn(5), lambda: torch.special.ndtri(torch.rand(5))),
    "heavy tails": (lambda: torch.empty(4).cauchy_(), lambda: torch.randn(4) / torch.randn(4)),
    "permutation": (lambda: torch.randperm(6), lambda: torch.rand(6).argsort()),
    "masked": (lambda: x.masked_fill(kept(0.5), -torch.inf), lambda: x + kept(0.5).log()),
}
WRONG = {
    "no scale": (lambda: F.dropout(x, 0.1), lambda: x * kept(0.1)),
    "p for 1 - p": (lambda: F.dropout(x, 0.3), lambda: x * kept(0.7) / 0.3),
    "uniform": (lambda: torch.randn(24), lambda: (torch.rand(24) - 0.5) * 12**0.5),
    "a shared mask": (lambda: F.dropout(x, 0.5), lambda: 2 * x * kept(0.5, (3, 1))),
    "with replacement": (lambda: torch.randperm(3), lambda: torch.randint(3, [3])),
    "an open end": (lambda: torch.randint(6, [24]), lambda: torch.randint(5, [24])),
    "a rare infinity": (lambda: torch.randn(200), lambda: torch.randn(200) / kept(0.001, [200])),
    "one element": (lambda: torch.randn(200), lambda: torch.randn(200) + (torch.arange(200) == 7)),
}


@pytest.mark.parametrize("name", RIGHT)
def test_equal_distributions_agree_under_any_seed(name):
    assert not any(found(*RIGHT[name], seed) for seed in range(5))


@pytest.mark.parametrize("name", WRONG)
def test_other_distributions_differ(name):
    assert found(*WRONG[name])


logits = torch.randn(50, generator=torch.Generator().manual_seed(1))


def token():
    return torch.multinomial(logits.softmax(0), 1)


def gumbel_token(logits):
    return (logits - (-torch.rand(50).log()).log()).argmax()[None]


def below(end, count):
    return (torch.rand(count) * end).long()


@pytest.mark.parametrize(
    ("python", "right", "wrong"),
    [
        (token, lambda: gumbel_token(logits), lambda: gumbel_token(-logits)),
        (lambda: torch.randperm(64), lambda: torch.rand(64).argsort(), lambda: below(64, 64)),
        (lambda: torch.randint(100, [16]), lambda: below(100, 16), lambda: below(101, 16)),
    ],
)
def test_integers_are_compared_as_categories_and_as_a_whole(python, right, wrong):
    assert found(python, wrong, eps=0)
    assert not any(found(python, right, seed, eps=0) for seed in range(3))


def test_rounding_in_16_bits_is_no_other_distribution():
    narrow, eps = x.bfloat16(), torch.finfo(torch.bfloat16).eps
    assert not found(lambda: F.dropout(narrow, 0.3), lambda: narrow * kept(0.3) / 0.7, eps=eps)
    assert found(lambda: F.dropout(narrow, 0.3), lambda: narrow * kept(0.3), eps=eps)


def test_a_fault_of_the_stated_size_is_found():
    def draw():
        return x + torch.randn_like(x)

    factor = smallest_factor([Samples(runs(draw, 0), runs(draw, 1), EPS)], Checks())
    assert factor <= 0.1 and found(draw, lambda: draw() * (1 + 1.5 * factor), seed=1)


def test_a_right_port_agrees_and_is_told_what_could_hide():
    result = checked(F.dropout, lambda x: 2 * x * kept(0.5), x, vary=False)
    assert result.status == "agree" and 0 < result.hidden_fault["distribution"] < 0.05
    assert "512 seeds, which could hide a factor within" in " ".join(result.notes)


def test_a_wrong_port_differs_by_its_distribution_alone():
    result = checked(F.dropout, lambda x: x * kept(0.5), x)
    assert (result.status, result.waivable) == ("differ", ("distribution",))


def test_the_same_bits_through_another_operator_are_other_numbers():
    def port(x):
        return x + 2**0.5 * torch.erfinv(2 * torch.rand_like(x) - 1)

    wide = x.double()
    assert checked(lambda x: x + torch.randn_like(x), port, wide, vary=False).status == "agree"


def test_a_branch_that_one_seed_misses_is_reached_under_another():
    def flips(dim):
        return lambda x: x.flip(dim) if torch.rand(1) < 0.05 else x.clone()

    assert checked(flips(1), flips(0), x, vary=False).waivable == ("seeds",)
    assert checked(flips(1), flips(-1), x, vary=False).status == "agree"


@pytest.mark.parametrize(("is_paired", "status"), [(True, "agree"), (False, "differ")])
def test_two_values_must_be_shuffled_alike(is_paired, status):
    def python(x, labels):
        order = torch.randperm(len(x))
        return x.detach()[order], labels[order]

    def port(x, labels):
        first, second = torch.rand(2, len(x)).argsort()
        return x.detach()[first], labels[first if is_paired else second]

    assert checked(python, port, x, torch.arange(3), vary=False).status == status


@pytest.mark.parametrize(("share", "status"), [(0.5, "agree"), (0.8, "differ")])
def test_a_result_may_have_a_random_length(share, status):
    def python(x):
        return x.detach()[torch.bernoulli(torch.full_like(x, 0.5)).bool()]

    def port(x):
        return x.detach()[torch.rand(x.shape) < share]

    assert checked(python, port, x, vary=False).status == status


class DrawsTwice(torch.autograd.Function):
    forward = staticmethod(lambda _, x: 2 * x * kept(0.5))
    backward = staticmethod(lambda _, gradient: 2 * gradient * kept(0.5))


def test_a_backward_pass_must_use_the_mask_of_its_forward_pass():
    [difference] = checked(F.dropout, DrawsTwice, x).differences
    assert difference.aspect == "input_grad" and "shares a random draw" in difference.detail


class Mask(nn.Module):
    def __init__(self, scale):
        super().__init__()
        self.scale = scale

    def forward(self, x):
        return x * kept(0.5, x.shape) * self.scale


@pytest.mark.parametrize(("scale", "status"), [(2, "agree"), (1.5, "differ")])
def test_a_module_keeps_its_weights_under_every_seed(scale, status):
    def network(drop):
        return lambda: nn.Sequential(nn.Linear(8, 6), drop, nn.Linear(6, 2))

    sides = network(nn.Dropout()), network(Mask(scale))
    assert judged("module", *sides, inputs=[(x,)], modes="train", vary=False).status == status
