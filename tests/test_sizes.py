"""Inputs and calls as a function of sizes, with Python in the port's place."""

from collections import deque
from functools import partial

import pytest
import torch
from mimic import judged
from torch import nn

import parity
from parity.core.model.errors import BuildError, CaseError
from parity.ports.vary.configuration import configured_integers


def function(python, port, inputs, **keywords):
    return judged("function", python, port, inputs=inputs, **keywords)


def energy(samples, hop):
    return samples.unfold(0, hop, hop).square().sum(1)


def energy_with(start):
    def port(samples, hop):
        frames = range(len(samples) // hop)
        starts = torch.tensor([start(frame, len(samples), hop) for frame in frames])
        return samples[starts[:, None] + torch.arange(hop)].square().sum(1)

    return port


def frames(n=48, hop=16):
    return torch.randn(n), hop


def test_a_fault_between_two_sizes_is_reported_at_the_smallest_by_name():
    wrong = energy_with(lambda frame, n, hop: frame * (n // (n // hop)))
    assert function(energy, wrong, frames, vary=False).status == "agree"
    result = function(energy, wrong, frames)
    [found, *_] = result.differences
    assert (result.status, found.variation, result.waivable) == ("differ", "n=8, hop=3", ("size",))
    assert function(energy, wrong, partial(frames, n=8, hop=3), vary=False).status == "differ"
    assert function(energy, wrong, frames, allow="size").waived == {"size": 1}


def test_right_code_passes_and_what_either_function_refuses_is_dropped():
    seen = []

    def inputs(n=48, hop=16):
        assert hop % 2 == 0
        return frames(n, hop)

    def port(samples, hop):
        seen.append((len(samples), hop))
        return energy_with(lambda frame, n, hop: frame * hop)(samples, hop)

    result = function(energy, port, inputs)
    assert result.status == "agree" and result.variations["dropped"] > 20
    assert all(0 < hop <= n and hop % 2 == 0 for n, hop in seen)
    assert {(4099, 16), (48, 2)} <= set(seen)
    assert any(n != 48 and hop != 16 for n, hop in seen)
    first = list(seen)
    function(energy, port, inputs)
    assert seen == first * 2


def test_a_module_gets_other_sizes():
    class OneRow(nn.Linear):
        def forward(self, x):
            return super().forward(x if len(x) < 9 else x.flip(0))

    def result(port):
        make = partial(nn.Linear, 3, 2)
        return judged("module", make, partial(port, 3, 2), inputs=lambda n=2: (torch.randn(n, 3),))

    assert result(OneRow).differences[0].variation == "n=9"
    assert result(nn.Linear).status == "agree"


class Window:
    def __init__(self, length=30):
        self.values = deque(maxlen=length)

    def push(self, value):
        self.values.append(value)
        return sum(self.values)


class Ring:
    def __init__(self, restart):
        self.ring, self.next, self.restart = [0] * 30, 0, restart

    def push(self, value):
        self.ring[self.next] = value
        self.next = self.next + 1 if self.next < 29 else self.restart
        return sum(self.ring)


def pushes(steps=5):
    return (("push", step % 7 + 1) for step in range(steps))


def test_a_trace_gets_longer_until_a_ring_wraps():
    assert judged("trace", Window, partial(Ring, 1), calls=pushes, vary=False).status == "agree"
    [found] = judged("trace", Window, partial(Ring, 1), calls=pushes).differences
    assert (found.variation, found.where) == ("steps=31", "calls[30]")
    right = judged("trace", Window, partial(Ring, 0), calls=pushes)
    assert right.status == "agree" and right.variations["agree"] > 10


def test_a_trace_that_its_original_refuses_or_that_is_too_much_work_is_dropped():
    class Growing:
        def __init__(self, most=None):
            self.most, self.count = most, 0

        def push(self, value):
            self.count += 1
            if self.count == self.most:
                raise ValueError("full")
            return torch.ones(self.count, 1000).sum().item()

    assert judged("trace", partial(Growing, 20), Growing, calls=pushes).status == "agree"
    result = judged("trace", Growing, Growing, calls=pushes)
    assert result.status == "agree" and "the longest traces" in result.left_out[0]


def test_the_integers_of_the_original_are_tried():
    def original(x, limit=300):
        return x[:limit].sum(0, True)

    def port(x):
        return x[: 299 if len(x) == 300 else 300].sum(0, True)

    [found, *_] = function(lambda x: original(x), port, lambda n=8: (torch.rand(n),)).differences
    assert found.variation == "n=300"
    assert 30 in configured_integers(Window())
    assert 77 in configured_integers(nn.Sequential(nn.Embedding(77, 4)))


def test_work_without_end_is_dropped_in_the_function_and_in_the_original():
    def fibonacci(n):
        return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)

    def quick(n):
        return round(((1 + 5**0.5) / 2) ** n / 5**0.5)

    assert function(fibonacci, quick, lambda n=5: (n,)).status == "agree"
    result = function(torch.sum, torch.sum, lambda depth=3: (torch.rand(2**depth),))
    assert result.status == "agree" and result.variations["dropped"] == 1


def scaled(x, norm):
    return x / x.norm()


def test_a_saved_value_follows_the_values_that_vary():
    def inputs(n=6):
        x = torch.randn(n)
        return x, x.norm()

    python = torch.no_grad()(scaled)
    right = function(python, torch.no_grad()(lambda x, norm: x / norm), inputs, vary="values")
    assert right.status == "agree", right.differences
    wrong = function(python, torch.no_grad()(lambda x, n: x / (n + 1e-9)), inputs, vary="values")
    assert wrong.differences[0].variation == "`x` times 1e-08, at n=1"


def test_a_saved_value_among_plain_inputs_stops_the_guessing():
    x = torch.linspace(-1, 2, 6)
    sides = torch.no_grad()(scaled), torch.no_grad()(lambda x, norm: x / norm)
    result = function(*sides, [(x, x.norm())], vary=True)
    assert result.status == "agree" and "only C++ reads `norm`" in result.left_out[0]
    # An argument that neither side reads stops nothing.
    wrong = torch.no_grad()(lambda x, norm: x / (x.norm() + 1e-9))
    assert function(sides[0], wrong, [(x, x.norm())], vary=True).status == "differ"


def test_only_integer_defaults_are_sizes():
    def inputs(n=3, dim=-1, keep=True):
        return parity.call(torch.rand(2, n), dim, keepdim=keep)

    seen = set()

    def port(x, dim, keepdim):
        seen.add((dim, keepdim))
        return x.sum(dim, keepdim)

    result = function(lambda x, dim, keepdim: x.sum(dim, keepdim), port, inputs)
    assert (result.status, seen) == ("agree", {(-1, True)})


@pytest.mark.parametrize(
    ("inputs", "message"),
    [(lambda n: (n,), "`lambda n=8: ...`"), (lambda n=2: [(n,)], "returns a list. It gives one")],
)
def test_a_function_of_another_form_is_refused(inputs, message):
    with pytest.raises(CaseError, match=message):
        function(abs, abs, inputs)


def test_a_tensor_of_which_the_original_takes_only_the_signs_is_no_saved_value():
    x = torch.tensor([-1.0, 0.11, 2.0])
    result = function(lambda x: x > 0, lambda x: x > 0.1, [(x,)], vary="values")
    assert result.status == "differ"


@pytest.mark.parametrize(
    ("inputs", "vary", "is_built"),
    [([(torch.rand(3),)], "dtype", False), (None, None, False), (None, "size", True)],
)
def test_a_pass_with_libtorch_is_built_again_only_if_that_is_asked_for(inputs, vary, is_built):
    builds = []

    def traced(case, trial):
        builds.append(case)
        raise BuildError("no compiler")

    def few(n=3):
        return (torch.rand(n),) if n < 5 else None

    result = function(torch.neg, torch.neg, inputs or few, vary=vary, traced=traced)
    assert (result.status, len(builds)) == ("agree", int(is_built))
    assert bool(inputs) or "the lines that never ran" in result.left_out[0]


def leaky(x, slope):
    return torch.where(x > 0, x, slope * x)


@pytest.mark.parametrize(("tail", "status"), [(None, "agree"), (0.01, "differ")])
def test_a_scalar_varies_in_a_remainder(tail, status):
    def port(x, slope):
        whole = len(x) // 8 * 8
        return torch.cat([leaky(x[:whole], slope), leaky(x[whole:], tail or slope)])

    result = function(leaky, port, lambda n=64: (torch.randn(n), 0.01), vary=["size", "values"])
    assert result.status == status


@pytest.mark.parametrize(("fixed", "status"), [(None, "agree"), (1e-6, "differ")])
def test_an_epsilon_grows_until_it_shows(fixed, status):
    def original(x, eps):
        return x / (x.square().mean() + 1 + eps).sqrt()

    def port(x, eps):
        return x * (x.square().mean() + 1 + (fixed or eps)).rsqrt()

    result = function(original, port, lambda n=8: (torch.randn(n), 1e-6), vary="values")
    assert result.status == status


def test_a_cause_that_fits_only_the_shrunk_call_is_not_given():
    def row_sums(x, columns):
        return x[:, :columns].sum(1)

    def without_the_pitch(x, columns):
        return x.flatten()[: len(x) * columns].view(-1, columns).sum(1)

    def inputs(rows=8, columns=16, pad=0):
        return torch.randn(rows, columns + pad), columns

    [found, *_] = function(row_sums, without_the_pitch, inputs).differences
    assert (found.variation, found.diagnosis) == ("rows=2, columns=1, pad=1", None)
