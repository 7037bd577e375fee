"""Ports on the one executor, with Python in C++'s place."""

import pytest
import torch
import torch.nn.functional as F
from mimic import function, judged
from torch import nn

from parity.core.model.errors import CaseError

x = torch.randn(4, 6, generator=torch.Generator().manual_seed(0))


def network(act=nn.GELU, p=0.0, momentum=0.1):
    layers = nn.Linear(6, 8), nn.BatchNorm1d(8, momentum=momentum), act(), nn.Dropout(p)
    return nn.Sequential(*layers, nn.Linear(8, 2))


def module(port, python=network, **keywords):
    return judged("module", python, port, inputs=[(x,)], **keywords)


def found(result):
    return {(difference.aspect, difference.where) for difference in result.differences}


def test_weights_are_copied_and_a_held_module_is_left_as_it_was():
    held = network()
    before = {name: tensor.clone() for name, tensor in held.state_dict().items()}
    assert module(network, held, modes=["train", "eval"]).status == "agree"
    assert module(lambda: network(nn.SiLU), held, modes=["train", "eval"]).status == "differ"
    torch.testing.assert_close(held.state_dict(), before, rtol=0, atol=0)


def test_the_first_layer_that_differs_is_named():
    result = module(lambda: network(nn.SiLU))
    assert found(result) == {("output", "2")}
    assert [layer.standing for layer in result.layers][1:4] == ["agrees", "agrees", "first"]


def test_state_and_names_are_compared():
    momentum = module(lambda: network(momentum=0.2), modes="train")
    assert found(momentum) == {("state", "1.running_mean"), ("state", "1.running_var")}
    assert ("names", "4.weight") in found(module(lambda: network()[:4]))


def test_a_loader_that_drops_a_weight_is_named():
    saved = network().eval()

    def load(dropped):
        port = network().eval()
        port.load_state_dict({k: v for k, v in saved.state_dict().items() if k != dropped}, False)
        return port

    assert module(lambda: load(""), saved, weights="own").status == "unproven"  # by its new norm
    for tensor in (*saved[1].parameters(), saved[1].running_mean, saved[1].running_var):
        tensor.data += torch.rand(8)
    assert module(lambda: load(""), saved, weights="own").status == "agree"
    assert ("init", "4.bias") in found(module(lambda: load("4.bias"), saved, weights="own"))


def test_equal_draws_excuse_nothing_in_a_module():
    result = module(lambda: network(p=0.25), lambda: network(p=0.5), modes="train")
    assert result.status == "differ" and "random_draws" not in result.excuses


@pytest.mark.parametrize(
    ("port", "status"),
    [
        (lambda x: x + 0.1 * torch.randn(24).view(4, 6), "agree"),
        (lambda x: x + 0.2 * torch.randn(24).view(4, 6), "differ"),
        (lambda x: x + 0.1 * torch.randn(6, 4).t(), "agree"),
        (lambda x: x + 0.2 * torch.randn(6, 4).t(), "differ"),
        (lambda x: x + 0.1 * torch.randn(2, 4, 6)[1], "agree"),
        (lambda x: x + 0.1, "differ"),
    ],
)
def test_only_other_draws_are_an_excuse(port, status):
    assert function(lambda x: x + 0.1 * torch.randn_like(x), port, x).status == status


class Shuffled:
    def __init__(self, extra=0, size=8):
        self.extra, self.size = extra, size

    def shuffle(self):
        torch.rand(self.extra)
        self.order = torch.randperm(8)


@pytest.mark.parametrize(("size", "status"), [(8, "agree"), (7, "differ")])
def test_an_object_keeps_what_it_drew_in_an_earlier_call(size, status):
    result = judged(
        "trace", Shuffled, lambda: Shuffled(1, size), calls=["shuffle", "order", "size"]
    )
    assert (result.status, result.excuses) == (status, {"random_draws": 1})


def detached(x):
    return x.detach().clone()


@pytest.mark.parametrize(("is_asked", "status"), [(True, "differ"), (False, "agree")])
@pytest.mark.parametrize("sides", [(detached, torch.clone), (torch.clone, detached)])
def test_a_gradient_on_one_side_differs_if_it_is_asked_for(sides, is_asked, status):
    result = function(*sides, x.clone().requires_grad_(is_asked))
    assert (result.status, result.excuses) == (status, {} if is_asked else {"no_gradients": 1})


class Teacher(nn.Linear):
    @torch.no_grad()
    def forward(self, x):
        return F.linear(x, self.weight, self.bias)


def test_a_parameter_asks_for_its_gradient():
    [difference] = module(lambda: nn.Linear(6, 2), lambda: Teacher(6, 2)).differences
    assert difference.detail.startswith("Python computes no gradients")


def test_a_list_is_compared_after_the_call():
    assert function(list.sort, list.sort, [2, 1]).status == "agree"
    assert found(function(lambda items: items.sort(), lambda items: None, [2, 1])) == {
        ("state", "items[0]"),
        ("state", "items[1]"),
    }


def test_a_tensor_in_a_list_is_reported_once():
    result = function(lambda items: items[0].mul_(2) is None, lambda items: False, [x])
    assert [(d.aspect, d.where) for d in result.differences] == [("state", "items[0]")]


@pytest.mark.parametrize(("port", "is_tie"), [([1], True), ([2], False)])
def test_only_a_tie_gets_the_hint(port, is_tie):
    scores = torch.tensor([3.0, 3.0, 1.0])
    result = function(lambda x: x.argmax(0, True), lambda x: torch.tensor(port), scores)
    assert ("valid answers to a tie" in result.differences[0].detail) == is_tie


def test_a_case_that_both_sides_always_refuse_is_an_error():
    with pytest.raises(CaseError, match="Both sides refuse every call"):
        function(torch.det, torch.det, x)


def test_one_number_from_one_input_is_not_called_constant():
    assert function(torch.sum, torch.sum, x).caveats == ()
    twice = judged("function", torch.sum, torch.sum, inputs=[(x * 0,), (x[0] * 0,)])
    assert twice.status == "unproven" and "every output is the constant 0.0" in twice.message


@pytest.mark.parametrize(("factor", "status"), [(1, "agree"), (2, "differ")])
def test_an_input_without_a_gradient_leaves_the_others_theirs(factor, status):
    def port(x, labels, weight):
        return F.cross_entropy(x.detach() + factor * (x - x.detach()), labels, weight)

    original = lambda x, labels, weight: F.cross_entropy(x, labels, weight)  # noqa: E731
    assert function(original, port, x, torch.arange(4), x[0].abs()).status == status


def test_an_original_need_not_have_a_derivative():
    assert function(lambda x: x // 2, lambda x: (x / 2).floor(), x).status == "agree"


def test_a_backward_pass_that_both_sides_refuse_proves_little():
    [caveat] = function(lambda x: x // 2, lambda x: x // 2, x.clone().requires_grad_()).caveats
    assert caveat.startswith("both sides refuse a backward pass")


def test_a_generator_that_raises_refuses_the_call():
    def halves(n):
        yield 1 / n

    assert judged("function", halves, lambda n: [1 / n], inputs=[(0,), (2,)]).status == "agree"
