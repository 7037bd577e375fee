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
    "one element": (lambda: torch.randn(200), lambda: torch.randn(200) + (torch.arange(200) == 7)),
}


@pytest.mark.parametrize("name", RIGHT)
def test_equal_distributions_agree_under_any_seed(name):
    assert not any(found(*RIGHT[name], seed) for seed in range(5))


@pytest.mark.parametrize("name", WRONG)
def test_other_distributions_differ(name):
    assert found(*WRONG[name])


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
