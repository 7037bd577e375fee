"""The layer, the lines and the cause of a fault, with Python in C++'s place."""

import linecache
from collections import OrderedDict
from functools import partial

import pytest
import torch
import torch.nn.functional as F
from decoder import IDS, Llama, Port
from mimic import function, judged
from torch import nn

from parity.core.model.errors import CaseError
from parity.core.values.snapshot import Snapshot
from parity.ports.locate.stream import Stream
from parity.report.terminal import describe

x = torch.randn(8, 16, generator=torch.Generator().manual_seed(0))


def llama(*faults, dtype=torch.float32, depth=2, cpp="parity::weights()"):
    port = partial(Port, faults=faults)
    return judged("module", partial(Llama, dtype, depth), port, cpp=cpp, inputs=[(IDS,)])


def text_of(place):
    file, _, number = place.rpartition(":")
    return linecache.getline(file, int(number))


def report(result):
    return describe(result, declared_at="", rerun="")


@pytest.mark.parametrize("cpp", ["parity::weights()", "parity::weights_file()"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
def test_a_right_port_that_is_written_another_way_agrees(dtype, cpp):
    assert llama(dtype=dtype, cpp=cpp).status == "agree"


@pytest.mark.parametrize(
    ("fault", "where", "python", "cpp", "cause"),
    [
        ("eps", "layers.0.norm1", "rsqrt", "1e-5", "C++ adds 1e-05 where Python adds 1e-06."),
        ("one_plus", "layers.0.norm1", "self.weight *", "* gain", "`weight` plus 1"),
        ("base", "", "inv_freq", "frequencies", "a base of 500000, and Python with 10000"),
        (
            "pairs",
            "layers.0.attn",
            "self.q(x)",
            "x.float().unflatten",
            "In RoPE, C++ pairs neighbouring elements",
        ),
        ("bias", "layers.0.attn.k", "self.k(x)", "fused.split", "C++ leaves out the bias"),
        ("scale 1", "layers.1.attn", "attention(", "q @ k.mT", "C++ has 0.3 for the scale"),
        (
            "repeat",
            "layers.0.attn",
            "repeat_interleave",
            "t.repeat(1, 2",
            "C++ computes repeat where",
        ),
        ("mask", "layers.0.attn", "is_causal", "softmax", "False for the is_causal"),
        ("transposed 1", "layers.1.attn.o", "self.o(", "transposed", "`weight` transposed"),
        (
            "gelu 1",
            "layers.1.act",
            "self.act(",
            "F.gelu",
            "computes gelu where Python computes silu",
        ),
        (
            "residual 0",
            "layers.0",
            "x + self.down",
            "down = (F.gelu",
            "leaves out the first operand of `add`",
        ),
        (
            "gains",
            "layers.0.norm1",
            "self.weight *",
            "* gain",
            "`norm1.weight` and `norm2.weight` swapped",
        ),
    ],
)
def test_a_fault_gets_its_layer_its_lines_and_a_proven_cause(fault, where, python, cpp, cause):
    [found] = llama(fault).differences
    assert found.where == where
    assert python in text_of(found.python_line) and cpp in text_of(found.cpp_line)
    assert cause in found.diagnosis.text and found.diagnosis.proven


def test_two_faults_are_both_reported_the_first_one_first():
    first, second = llama("eps", "gelu 1").differences
    assert (first.where, second.where) == ("layers.0.norm1", "layers.1.act")
    assert "more layers have the same cause" in first.detail
    assert "With these 2 changes" in second.diagnosis.text


def test_one_percent_in_one_deep_layer_of_bfloat16_fails_though_the_output_hides_it():
    result = llama("percent 2", dtype=torch.bfloat16, depth=4)
    [found] = result.differences
    assert result.excuses == {"rounding": 1} and found.where == "layers.2"
    assert "a constant factor, 1.01" in found.diagnosis.text and found.diagnosis.proven


def attention(x, w, shift=0.0, early=1.0):
    scores = (x @ w * early) @ (x @ w.t() + shift).t() / early
    return torch.tanh(scores.softmax(-1) @ x)


@pytest.mark.parametrize("other", [{"shift": 0.25}, {"early": 0.9}])
def test_a_difference_that_the_result_is_blind_to_is_no_fault(other):
    inputs = x.bfloat16(), (x.t() @ x / 32).bfloat16()
    assert function(attention, partial(attention, **other), *inputs).status == "agree"


def test_a_factor_that_is_applied_earlier_is_no_fault():
    def normed(x, gain):
        return gain * (x.float() * x.float().square().mean(-1, True).rsqrt()).half()

    def port(x, gain):
        return (x.float() * gain * x.float().square().mean(-1, True).rsqrt()).half()

    assert function(normed, port, x.half(), (1 + x[0] / 5).half()).status == "agree"


def test_no_layer_is_blamed_for_a_second_run_that_gives_other_results():
    calls = []

    def port(x):
        calls.append(x)
        return (x.float().exp() * 3 * len(calls)).bfloat16()

    result = function(lambda x: x.exp() * 3, port, x.bfloat16())
    assert {(d.variation, d.python_line) for d in result.differences} == {
        ("the same call again", None)
    }


@pytest.mark.parametrize(
    ("port", "cause"),
    [
        (lambda image: (image.flip(0) / 255 - 0.5) / 0.25, "channels swapped"),
        (lambda image: (image - 0.5) / 0.25, "in which Python divides by 255"),
        (
            lambda image: (image / 255 - 0.45) / 0.25,
            "C++ subtracts 0.45 where Python subtracts 0.5",
        ),
    ],
)
def test_a_function_is_located_by_its_line(port, cause):
    def prepared(image):
        scaled = image / 255
        return (scaled - 0.5) / 0.25

    [found, *_] = function(prepared, port, torch.rand(3, 4, 4) * 255).differences
    assert cause in found.diagnosis.text and found.diagnosis.proven
    assert ("255" in text_of(found.python_line)) == ("subtracts" not in cause)


def test_a_change_that_fits_only_some_calls_is_not_proven():
    inputs = [(x,), (x[:4],)]
    result = judged("function", lambda x: x.exp() + 1, lambda x: x.exp() + len(x), inputs=inputs)
    assert [found.diagnosis.proven for found in result.differences] == [False, False]
    assert "it is not proven" in report(result)


def test_a_change_that_fits_only_this_input_is_not_proven():
    [found, *_] = function(lambda x: x.exp() * 2, lambda x: x.exp() * x.max().item(), x).differences
    assert not found.diagnosis.proven


def test_nothing_is_guessed_where_no_change_fits():
    [found, *_] = function(lambda x: x.exp().tanh(), lambda x: x.exp().erf().cos(), x).differences
    assert found.diagnosis is None and "tanh" in text_of(found.python_line)


class Cached:
    """It writes through a view."""

    def __init__(self, weights=None, scale=0.5):
        self.model, self.cache, self.count = nn.Linear(16, 16), torch.zeros(3, 8, 16), 0
        self.scale = scale
        if weights:
            self.model.load_state_dict(weights)

    @torch.no_grad()
    def step(self, x):
        self.cache[self.count].copy_(self.model(x))
        self.count += 1
        return F.softmax(
            self.cache[: self.count].sum(0) * (self.scale if self.count > 1 else 1), -1
        )


def test_a_trace_is_located_in_its_call():
    def trace(**options):
        calls = [("step", x * n) for n in (1, 2, 3)]
        return judged(
            "trace", Cached, partial(Cached, **options), cpp="parity::weights()", calls=calls
        )

    assert trace().status == "agree"
    [found] = trace(scale=0.6).differences
    assert found.where == "calls[1]"
    assert found.diagnosis.text.endswith("multiplies by 0.5. With that change, all 3 calls agree.")


def test_a_held_module_gets_its_weights_back():
    held = Llama(torch.float32, 1)
    assert judged("module", held, Port, cpp="parity::weights()", inputs=[(IDS,)]).status == "agree"
    assert held.norm.weight.eq(1).all() and held.norm.weight.requires_grad


def test_weights_that_python_lacks_are_named():
    with pytest.raises(CaseError, match="has no state_dict"):
        judged("trace", list, list, cpp="parity::weights()", calls=["clear"])


def test_a_failure_fits_one_screen():
    def deep(act=nn.Tanh):
        return nn.Sequential(
            *(act() if n == 195 else nn.Tanh() if n % 2 else nn.Linear(16, 16) for n in range(200))
        )

    def renamed(name):
        return lambda: nn.Sequential(
            OrderedDict({name: nn.Sequential(*(nn.Linear(16, 16) for _ in range(6)))})
        )

    weights = {f"weight_{n}": x for n in range(50)}
    reports = [
        report(judged("module", deep, partial(deep, nn.Sigmoid), inputs=[(x,)])),
        report(judged("module", renamed("features"), renamed("body"), inputs=[(x,)])),
        report(function(lambda: list(range(16_000)), lambda: list(range(1, 16_001)))),
        report(function(lambda w: w["weight_0"] * 2, lambda w: w["weight_0"] * 3, weights)),
    ]
    assert all(text.count("\n") < 24 and len(text) < 2000 for text in reports), reports
    assert "195 layers agree" in reports[0] and "195 (Tanh)" in reports[0]
    assert "rename={'features': 'body'}" in reports[1]
    assert "and 15,996 more" in reports[2] and "{50 tensors}" in reports[3]


class Quantized(nn.Linear):
    steps = 127

    def forward(self, x):
        step = self.weight.abs().max() / self.steps
        return F.linear(x, (self.weight / step).round() * step, self.bias)


@pytest.mark.parametrize(("steps", "outliers"), [(127, []), (7, ["4"])])
def test_a_quantized_model_that_passes_shows_each_error_and_its_outliers(steps, outliers):
    def stack(linear):
        layers = [nn.Tanh() if n % 2 else linear(16, 16) for n in range(10)]
        layers[4].steps = steps
        return nn.Sequential(*layers).requires_grad_(False)

    sides = partial(stack, nn.Linear), partial(stack, Quantized)
    result = judged("module", *sides, inputs=[(x,)], rtol=0.02, atol=0.2)
    errors = [layer.error for layer in result.layers if layer.type == "Linear"]
    assert result.status == ("unproven" if outliers else "agree")
    assert len(errors) == 5 and min(errors) > 1e-3
    assert [layer.name for layer in result.layers if layer.standing == "outlier"] == outliers
    assert [text[:32] for text in result.caveats if "local" in text] == [
        f"the local error stands out in {name} " for name in outliers
    ]


def test_two_normalized_tensors_are_not_taken_for_one_value():
    first, second = torch.tensor([3.0, 4, 0, 0]), torch.tensor([0.0, 0, 0, 5])
    stream = Stream(
        ("", Snapshot.of(tensor), [], None) for tensor in (first, second, first.flip(0))
    )
    stream.take(stream.values[0])
    assert stream.nearest(first, is_new=True).seen is stream.values[1]
