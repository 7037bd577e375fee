"""`precision=`: a port that is less exact on purpose passes, and a fault in it does not."""

import re

import pytest
import torch
import torch.nn.functional as F
from mimic import function, judged
from torch import nn

import parity


def randn(*shape, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


def quick_exp(x):
    """A polynomial that is off by up to 1e-4."""
    power = x.detach() * 1.442695041
    rest = power - power.floor()
    return 2 ** power.floor() * (
        0.9999253 + rest * (0.6958335 + rest * (0.2260672 + rest * 0.0780245))
    )


def quick_softmax(x):
    return (powers := quick_exp(x)) / powers.sum(-1, True)


def in_int8(x, dim=None):
    step = (x.abs().max() if dim is None else x.abs().amax(dim, True)) / 127
    return (x / step).round() * step


W = randn(32, 48, seed=1)
PORTS = {
    "exp": (torch.exp, quick_exp, 1e-4, 1.002),
    "softmax": (lambda x: x.softmax(-1), quick_softmax, 1e-4, 1.002),
    "half weights": (lambda x: x @ W, lambda x: x @ W.half().float(), torch.float16, 1.01),
    "bfloat16": (F.gelu, lambda x: F.gelu(x.bfloat16()).float(), torch.bfloat16, 1.05),
    "int8 rows": (lambda x: x @ W, lambda x: in_int8(x, 1) @ in_int8(W, 0), torch.int8, 1.1),
    "int8 tensors": (lambda x: x @ W, lambda x: in_int8(in_int8(x) @ in_int8(W)), torch.int8, 1.1),
    "int8 elements": (
        lambda x: x * 0.3 - x.flip(0),
        lambda x: in_int8(x) * 0.3 - in_int8(x).flip(0),
        torch.int8,
        1.1,
    ),
}


@pytest.mark.parametrize("name", PORTS)
def test_a_port_passes_in_its_precision_only_and_a_fault_does_not(name):
    original, port, precision, fault = PORTS[name]

    def status(port, **keywords):
        python, cpp = (lambda x: original(x.detach())), (lambda x: port(x.detach()))
        return function(python, cpp, randn(16, 32), **keywords).status

    assert status(port) == "differ"
    assert status(port, precision=precision) == "agree"
    assert status(lambda x: port(x) * fault, precision=precision) == "differ"


@pytest.mark.parametrize("name", ["exp", "softmax", "half weights", "int8 tensors"])
def test_a_near_port_is_told_its_error_and_a_precision_that_passes(name):
    original, port, *_ = PORTS[name]
    sides = (lambda x: original(x.detach())), (lambda x: port(x.detach()))
    detail = function(*sides, randn(16, 32)).differences[0].detail
    assert re.search(r"the largest relative error is \S+, or [\d,]+ ulps of float32", detail)
    precision = eval(re.search(r"precision=(\S+)", detail)[1])
    assert function(*sides, randn(16, 32), precision=precision).status == "agree"


def test_a_port_that_is_plainly_wrong_is_offered_no_precision():
    [difference, *_] = function(torch.exp, torch.expm1, randn(64)).differences
    assert "precision" not in difference.detail and "ulps" not in difference.detail


@pytest.mark.parametrize(("gain", "status"), [(200, "agree"), (204, "differ")])
def test_a_declared_precision_may_push_an_integer_over_its_boundary(gain, status):
    original = lambda x: (x.detach().sigmoid() * 200).to(torch.uint8)  # noqa: E731
    port = lambda x: (x.detach().half().sigmoid() * gain).to(torch.uint8)  # noqa: E731
    assert function(original, port, randn(500), precision=torch.float16).status == status


@pytest.mark.parametrize("precision", [torch.int32, "float16", 0.0, 1.0, float("nan"), True])
def test_what_is_no_precision_is_refused(precision):
    with pytest.raises(ValueError, match="`precision` must be a floating dtype"):
        parity.Suite().function("f", python=abs, cpp="f", inputs=[(1,)], precision=precision)


def test_tolerances_would_replace_it():
    with pytest.raises(ValueError, match="replace the budget"):
        parity.Suite().function("f", python=abs, cpp="f", inputs=[(1,)], precision=1e-3, atol=1)


class Stack(nn.Module):
    def __init__(self, quantized=False, first_epsilon=1e-5, scale=0.125):
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(64, 64, bias=False) for _ in range(6))
        self.quantized, self.first_epsilon, self.scale = quantized, first_epsilon, scale
        self.requires_grad_(False)

    def forward(self, x):
        x = x.detach()
        for number, layer in enumerate(self.layers):
            h = F.rms_norm(x, (64,), eps=1e-5 if number else self.first_epsilon)
            h = F.linear(in_int8(h, -1), in_int8(layer.weight, -1)) if self.quantized else layer(h)
            x = x + (h @ h.T * self.scale).softmax(-1) @ h
        return x


@pytest.mark.parametrize(
    ("fault", "status"),
    [({}, "agree"), ({"first_epsilon": 1e-4}, "differ"), ({"scale": 0.1}, "differ")],
)
def test_each_layer_of_a_quantized_model_is_judged(fault, status):
    port, inputs = (lambda: Stack(True, **fault)), [(randn(12, 64) / 10,)]
    assert (
        judged("module", Stack, port, inputs=inputs, precision=torch.int8, vary=False).status
        == status
    )


def test_a_port_may_compute_in_float8():
    in_float8 = lambda x: x.detach().to(torch.float8_e4m3fn).float()  # noqa: E731
    sides = (lambda x: x.detach() * 3), (lambda x: in_float8(x) * 3)
    result = function(*sides, randn(16, 32), precision=torch.float8_e4m3fn)
    assert result.status == "agree", result.message
