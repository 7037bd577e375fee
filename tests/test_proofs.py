"""A cause is proven only if it is true, and locating stays within its limits."""

from functools import partial

import pytest
import torch
import torch.nn.functional as F
from mimic import function, judged
from torch import nn

from parity.core.values.snapshot import Snapshot
from parity.ports import proving
from parity.ports.locate import stream, tape
from parity.ports.locate.changes import Change

generator = torch.Generator().manual_seed(0)
x, kernel = torch.randn(8, 16, generator=generator), torch.randn(1, 1, 3, generator=generator)
signal = x.flatten()[None, None, :48].clone()


@pytest.mark.parametrize(
    ("python", "port", "given", "cause"),
    [
        # Each fits all inputs like the given one, and fails on silence, signs or sizes.
        (
            lambda x: x.square().clamp_min(1e-10).log10() + 4,
            lambda x: (2 * x.double().square()).clamp_min(1e-10).log10().add(4).float(),
            x,
            "",
        ),
        (lambda x: x + 1, lambda x: x.abs() + 2, x.abs(), "C++ adds 2"),
        (lambda x: x + 1, lambda x: x.clamp_max(5) + 2, x, "C++ adds 2"),
        (lambda x: x.exp() + 1, lambda x: x.exp() + len(x), x, "C++ adds 8"),
    ],
)
def test_a_change_that_fails_on_other_inputs_is_not_proven(python, port, given, cause):
    found = function(python, port, given).differences[0].diagnosis
    assert cause in found.text and not found.proven


def test_a_port_that_takes_only_one_size_still_gets_its_proof():
    result = function(lambda x: x.exp() + 1, lambda x: x.view(8, 16).exp() + 2, x)
    assert result.differences[0].diagnosis.proven


def test_a_change_that_the_proof_does_not_need_is_dropped(monkeypatch):
    def with_an_invented_one(exam):
        [real] = exam.tally.leads.changes.values()
        invented = Change("C++ does more.", real.sites, lambda call, *given: call(*given) * 1)
        exam.tally.leads.changes["invented"] = invented
        proving.prove(exam)

    monkeypatch.setattr("parity.ports.explaining.prove", with_an_invented_one)
    [found] = function(lambda x: x.exp() + 1, lambda x: x.exp() + 2, x).differences
    assert found.diagnosis.text.endswith("adds 1. With that change, the call agrees.")


def normed_over_one_less(x):
    return (x - x.mean(-1, True)) / (x.var(-1, keepdim=True) + 1e-5).sqrt()


def filtered(signal):
    return F.conv1d(F.pad(signal, (2, 0)), kernel)


@pytest.mark.parametrize(
    ("python", "port", "given", "cause"),
    [
        (torch.tanh, lambda x: x.tanh().log_softmax(1), x, "adds log_softmax after tanh"),
        (torch.sin, lambda x: x.sin().sin(), x, "applies `sin` twice"),
        (lambda x: F.layer_norm(x, x.shape[-1:]), normed_over_one_less, x, "n - 1 in layer_norm"),
        (lambda x: x.mean(1), lambda x: x.sum(1) / (x.shape[1] - 1), x, "n - 1 in mean"),
        (
            filtered,
            lambda signal: F.conv1d(signal, kernel, padding=1),
            signal,
            "In pad, C++ pads one less at the start",
        ),
        (
            lambda signal: F.conv1d(signal, kernel, padding=1),
            filtered,
            signal,
            "In conv1d, C++ pads one more at the start",
        ),
        (
            filtered,
            lambda signal: torch.cat([filtered(part) for part in signal.split(16, -1)], -1),
            signal,
            "starts conv1d anew every 16 elements",
        ),
        (
            lambda x: x.cumsum(1),
            lambda x: torch.cat([part.cumsum(1) for part in x.split(5, 1)], 1),
            x,
            "starts cumsum anew every 5 elements",
        ),
    ],
)
def test_a_kind_of_cause_is_found_and_proven(python, port, given, cause):
    found = function(python, port, given).differences[0].diagnosis
    assert cause in found.text and found.proven


class Streaming:
    def __init__(self, carries=True):
        self.past, self.carries = torch.zeros(1, 1, 2), carries

    def push(self, chunk):
        joined = torch.cat([self.past, chunk.tanh()], -1)
        if self.carries:
            self.past = joined[..., -2:]
        return F.conv1d(joined, kernel)


def test_a_state_that_is_not_carried_between_calls_is_a_cause():
    calls = [("push", chunk.clone()) for chunk in signal.split(16, -1)]
    [found] = judged("trace", Streaming, partial(Streaming, False), calls=calls).differences
    assert "does not carry the state" in found.diagnosis.text and found.diagnosis.proven


class One(nn.Module):
    def __init__(self, last=torch.clone):
        super().__init__()
        self.main, self.last = nn.Linear(16, 3), last

    def forward(self, x):
        return self.last(self.main(x))


@pytest.mark.parametrize("last", [partial(torch.log_softmax, dim=1), torch.erf])
def test_the_root_of_a_failing_model_never_agrees(last):
    result = judged("module", partial(One, lambda y: y), partial(One, last), inputs=[(x,)])
    assert result.layers[0].name == "" and result.layers[0].standing in ("first", "differs")


@pytest.mark.parametrize(
    "wrapped", [lambda y: y.tolist(), lambda y: {"rows": y[0].tolist()}, lambda y: y.sum().item()]
)
def test_a_result_of_any_type_gets_its_cause(wrapped):
    result = function(lambda x: wrapped(x.exp() + 1), lambda x: wrapped(x.exp() + 2), x)
    found = result.differences[0].diagnosis
    assert found.text.startswith("C++ adds 2 where") and found.proven


def test_the_glue_around_a_loop_is_not_blamed():
    def port(x):
        values = x.numpy()
        return torch.from_numpy(values * (0.3 + 0.7 * (values > 0)).astype("float32")).clone()

    [found] = function(F.leaky_relu, port, x).differences
    assert found.diagnosis.proven and found.cpp_line is None


def smoothed(x, weight):
    y = x.clone()
    for at in range(1, 200):
        y[at] = weight * y[at - 1] + x[at]
    return y


@pytest.mark.parametrize(
    ("length", "most", "reason"), [(200, 500, "over 500 tensors"), (1 << 16, 9999, "too often")]
)
def test_a_limit_on_locating_leaves_the_verdict(monkeypatch, length, most, reason):
    monkeypatch.setattr(tape, "_MOST_NODES", most)
    given = torch.randn(length, generator=generator)
    result = function(partial(smoothed, weight=0.9), partial(smoothed, weight=0.8), given)
    assert result.status == "differ" and any(reason in note for note in result.notes)


def test_a_search_among_many_tensors_reads_few_and_finds_the_one():
    tensors = torch.randn(2000, 4, 6, generator=generator)
    many = stream.Stream(("", Snapshot.of(tensor), [], None) for tensor in tensors)
    assert many.nearest(tensors[1500].t()).seen is many.values[1500]
    for seen in many.values[695:700]:
        many.take(seen)
    assert many.nearest(1.3 * tensors[710]).seen is many.values[710]
    assert len(list(many.neighbours(tensors[0], within=100))) <= 256


class Normed(nn.Module):
    def __init__(self, is_stuck=False):
        super().__init__()
        self.layers = nn.ModuleList(
            nn.Sequential(nn.LayerNorm(16, bias=False), nn.Tanh()) for _ in range(3)
        )
        self.is_stuck = is_stuck
        self.requires_grad_(False)

    def forward(self, x):
        for layer in self.layers:
            x = x + (self.layers[0] if self.is_stuck else layer)(x)
        return x


def test_a_weight_of_the_first_layer_in_every_layer_is_a_cause():
    result = judged("module", Normed, partial(Normed, True), inputs=[(x,)])
    found = result.differences[0].diagnosis
    assert "uses `layers.0.0.weight` in every layer" in found.text and found.proven


class Rotating(nn.Module):
    def __init__(self, base):
        super().__init__()
        angles = torch.arange(12.0)[:, None] * base ** -(torch.arange(8) / 8)
        self.register_buffer("cos", angles.cos(), persistent=False)
        self.register_buffer("sin", angles.sin(), persistent=False)

    def forward(self, x):
        return (x[:, :8] * self.cos[: len(x)] - x[:, 8:] * self.sin[: len(x)]).tanh()


def test_another_base_in_a_table_of_rope_is_a_cause():
    result = judged(
        "module", partial(Rotating, 1e4), partial(Rotating, 5e5), inputs=[(x,)], allow="constants"
    )
    found = next(each.diagnosis for each in result.differences if each.diagnosis)
    assert "RoPE with a base of 500000, and Python with 10000" in found.text and found.proven


@pytest.mark.parametrize("result", [0.0, -1e38])
def test_a_result_that_says_nothing_gets_no_cause(result):
    [found] = function(lambda x: x.sum(), lambda x: torch.tensor(result), x).differences
    assert found.diagnosis is None
