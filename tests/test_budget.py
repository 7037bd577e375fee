"""Wrong ports that a budget could forgive, and right ones that it could refuse."""

import math
import re
from math import cos

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given, settings
from hypothesis import strategies as st
from mimic import function, judged

from parity.core.values.crossing import Block, Single, plain_result
from parity.core.values.snapshot import Snapshot


def randn(*shape, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


def rand(*shape, seed=0):
    return torch.rand(shape, generator=torch.Generator().manual_seed(seed))


def status(python, port, *arguments, **keywords):
    return function(python, port, *arguments, vary=False, **keywords).status


def with_gradient(value, x, gradient):
    return value.detach() + (x - x.detach()) * gradient


@pytest.mark.parametrize(("offset", "verdict"), [(0, "agree"), (1, "differ")])
def test_integers_are_exact_when_they_come_back_as_floats(offset, verdict):
    port = lambda start: [Single(start + 161 * n + offset) for n in range(20)]  # noqa: E731
    assert status(lambda start: start + 161 * torch.arange(20), port, 10**6) == verdict


def test_integers_are_not_rounded_to_the_floats_of_a_long_sequence():
    like = Block(Snapshot.of(torch.zeros(3)).data)
    assert plain_result(2**30 + torch.arange(3), like).tolist() == [2**30, 2**30 + 1, 2**30 + 2]


def p_value(z):
    return 0.5 * math.erfc(z / math.sqrt(2))


def cancelling_p_value(z):
    return 0.5 * (1 - math.erf(z / math.sqrt(2)))


@pytest.mark.parametrize(
    ("port", "verdict"),
    [(lambda z: math.erfc(z * 0.5**0.5) / 2, "agree"), (cancelling_p_value, "differ")],
)
def test_a_small_result_does_not_hide_among_large_ones(port, verdict):
    inputs = [(z / 4,) for z in range(-20, 8)] + [(9.0,)]
    assert judged("function", p_value, port, inputs=inputs).status == verdict


def decay(step, total):
    return 0.5 * (1 + math.cos(math.pi * step / total))


@pytest.mark.parametrize(("shift", "verdict"), [(0, "agree"), (0.01, "differ")])
def test_a_number_that_is_small_by_cancellation_has_its_noise_measured(shift, verdict):
    def port(step, total):
        angle = np.float32(math.pi) * np.float32(step + shift) / np.float32(total)
        return Single(np.float32(0.5) * (1 + np.cos(angle)))

    inputs = [(step, 1000) for step in (0, 300, 500, 980, 990, 995)]
    assert judged("function", decay, port, inputs=inputs).status == verdict
    assert math.cos.__module__ == "math" and not hasattr(math.cos, "__wrapped__")


@pytest.mark.parametrize("wrap", [float, lambda number: np.array([number, 0.1, 0.7])])
def test_a_comparison_with_an_input_stays_exact_outside_torch(wrap):
    original, port = (lambda x: (x >= 0.3) * x * 0.7), (lambda x: (x > 0.3) * x * 0.7)
    assert status(original, port, wrap(0.3)) == "differ"


PAIRS = [
    (p_value, cancelling_p_value),
    (math.expm1, lambda z: math.exp(z) - 1),
    (
        lambda z: torch.tensor([z, 1.0]).sigmoid(),
        lambda z: torch.tensor([z / 2, 0.5]).tanh() / 2 + 0.5,
    ),
]
POINTS = st.floats(-3, 3) | st.sampled_from([-20.0, 1e-9, 6.0, 9.0])


@settings(max_examples=30, derandomize=True, deadline=None, database=None)
@given(
    st.sampled_from(PAIRS),
    st.lists(POINTS, min_size=1, max_size=2),
    st.lists(POINTS, min_size=8, max_size=12),
    st.booleans(),
)
def test_adding_calls_never_turns_a_failure_into_a_pass(pair, some, more, comes_first):
    def differs(points):
        inputs = [(z,) for z in points]
        return judged("function", *pair, inputs=inputs, vary=False).status == "differ"

    assert differs(some + more if comes_first else more + some) == (differs(some) or differs(more))


@pytest.mark.parametrize(("sign", "verdict"), [(1, "agree"), (-1, "differ")])
@pytest.mark.parametrize("rows", [1, 50])
def test_a_small_column_of_a_gradient_is_judged_by_itself(sign, verdict, rows):
    scales, theirs = torch.tensor([1e-7, 1, 1, 1]), torch.tensor([sign * 1e-7, 1, 1, 1]) / 3 * 3
    port = lambda x: with_gradient(x * scales, x, theirs)  # noqa: E731
    assert status(lambda x: x * scales, port, randn(rows, 4)) == verdict


@pytest.mark.parametrize(("rate", "verdict"), [(30, "agree"), (25, "differ")])
def test_a_double_beside_a_float32_tensor_is_a_double(rate, verdict):
    def original(start, frame, x):
        return start + frame / 30 + x[0].item()

    def port(start, frame, x):
        return start + (x[0].item() + frame * (1 / rate))

    assert status(original, port, 1.79e9 + 0.25, 9001, randn(4)) == verdict


def test_a_double_that_is_computed_from_float32_inputs_may_be_computed_in_float32():
    original = lambda x: math.sqrt(sum(value**2 for value in x.tolist()))  # noqa: E731
    assert status(original, lambda x: math.sqrt((x * x).sum().item()), randn(50)) == "agree"


@pytest.mark.parametrize(("factor", "verdict"), [(2, "agree"), (0, "differ")])
def test_a_tight_rtol_brings_no_wide_atol(factor, verdict):
    def port(x):
        return (x * x).mean().detach() + ((x - x.detach()) * x.detach() * factor / 10**6).sum()

    assert (
        status(lambda x: (x * x).mean(), port, rand(10**6).requires_grad_(), rtol=1e-6) == verdict
    )


@pytest.mark.parametrize(("late", "verdict"), [(1e-6, "agree"), (60, "differ")])
def test_a_tight_atol_brings_no_wide_rtol(late, verdict):
    assert status(lambda t: t + 0.1, lambda t: t + 0.1 + late, 1.79e9, atol=1e-9) == verdict


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_points_on_a_border_excuse_no_others(dtype):
    points = rand(1000)
    points[::20] = torch.arange(50) % 10 * 0.1

    def grid(x, cell=0.1):
        return (x.detach() / cell).floor() % 2

    right = lambda x: (x.detach() * 10).floor() % 2  # noqa: E731
    wrong = lambda x: grid(x, 0.107)  # noqa: E731
    assert [status(grid, port, points.to(dtype)) for port in (right, wrong)] == ["agree", "differ"]


def orbit(x, steps, step=lambda x: 3.9 * x * (1 - x)):
    """Beside its chaotic columns, it has a large one that is exact."""
    rows = []
    for number in range(steps):
        x = step(x.detach())
        rows.append(torch.cat([x, torch.tensor([1000 + number * 10.0])]))
    return torch.stack(rows)


@pytest.mark.parametrize(
    ("steps", "rate", "verdict"), [(12, 3.9, "agree"), (80, 3.9, "unproven"), (80, 3.95, "differ")]
)
def test_chaos_excuses_only_what_it_reaches_and_proves_nothing_there(
    steps, rate, verdict, monkeypatch
):
    monkeypatch.setattr("parity.ports.locate.locator.Locator.__call__", lambda *_: None)
    port = lambda x, steps: orbit(x, steps, lambda x: rate * (x - x * x))  # noqa: E731
    assert status(orbit, port, rand(3), steps) == verdict


def test_a_gradient_that_is_zero_but_for_rounding_could_hide_little():
    original = lambda x: x.softmax(-1).sum(-1) + torch.arange(4)  # noqa: E731
    port = lambda x: (x.exp() / x.exp().sum(-1, True)).sum(-1) + torch.arange(4)  # noqa: E731
    result = function(original, port, randn(4, 30), vary=False)
    assert result.status == "agree" and result.hidden_fault["gradient"] < 0.01


WEIGHTS = [randn(64, 64, seed=seed).bfloat16() / 8 for seed in range(12)]


def deep(x, fault=1, wide=False):
    x = x.detach()
    for number, weight in enumerate(WEIGHTS):
        if number % 8 == 0:
            x = x / (x.float() if wide else x).square().mean().sqrt().item()
        h = F.layer_norm(x, (64,))
        x = x + torch.tanh((h * fault if fault != 1 and number == 6 else h) @ weight)
    return x


@pytest.mark.parametrize(("fault", "checks"), [(1, []), (1.03, ["layers"])])
def test_layers_are_checked_after_a_value_has_become_a_number(fault, checks):
    result = function(deep, lambda x: deep(x, fault, True), randn(16, 64).bfloat16(), vary=False)
    assert {difference.check for difference in result.differences} == set(checks)
    assert not result.left_out


BEST = {
    **{
        mode: (lambda x, mode=mode: F.interpolate(x, (56, 56), mode=mode), rand(1, 2, 120, 160))
        for mode in ("bilinear", "bicubic", "area")
    },
    "linear": (lambda x: F.interpolate(x, 333, mode="linear"), rand(1, 2, 1000)),
    "linspace": (lambda x: torch.linspace(-1, 1, 101, dtype=x.dtype) * x, rand(101)),
    "blackman": (lambda x: torch.blackman_window(400, dtype=x.dtype) * x, rand(400)),
}


@pytest.mark.parametrize("name", BEST)
def test_the_original_in_float64_agrees(name):
    original, x = BEST[name]
    best = lambda x: original(x.double()).float()  # noqa: E731
    assert [status(original, port, x) for port in (best, lambda x: best(x) * 1.001)] == [
        "agree",
        "differ",
    ]


@pytest.mark.parametrize("library", [torch, np])
@pytest.mark.parametrize(("terms", "verdict"), [(32000, "agree"), (31000, "differ")])
def test_a_softmax_may_have_a_plain_running_sum(library, terms, verdict):
    def original(x):
        x = x.detach() if library is torch else x
        return library.exp(x) / library.exp(x).sum()

    def port(x):
        powers = np.exp(np.asarray(x.detach() if library is torch else x))
        return powers / np.add.accumulate(powers[:terms])[-1]

    logits = 3 * randn(32000)
    assert status(original, port, logits if library is torch else logits.numpy()) == verdict


@pytest.mark.parametrize(("factor", "verdict"), [(1, "agree"), (1.01, "differ")])
def test_a_cross_entropy_by_logsumexp_at_large_logits(factor, verdict):
    def port(x, target):
        loss = (x.logsumexp(-1) - x.gather(1, target[:, None])[:, 0]).mean()
        return with_gradient(loss, loss, factor)

    logits = 1000 + 8 * randn(16, 10)
    assert status(F.cross_entropy, port, logits, logits.argmax(1).roll(1)) == verdict


def test_a_sum_of_whole_numbers_on_a_kink_may_miss_it_but_not_take_another_slope():
    x = torch.tensor([[1.0, 2, -3], [2, 4, -6], [1, 1, 2]], dtype=torch.float64)
    original = lambda x: x.mean(1).relu()  # noqa: E731
    scaled_first = lambda x: ((x * 0.1).sum(1) * (10 / 3)).relu()  # noqa: E731
    other_slope = lambda x: x.mean(1).clamp_min(0)  # noqa: E731
    assert [status(original, port, x) for port in (scaled_first, other_slope)] == [
        "agree",
        "differ",
    ]


@pytest.mark.parametrize(("slope", "verdict"), [(0.7, "agree"), (0.7001, "differ")])
def test_a_gradient_may_pass_a_cast_at_another_place(slope, verdict):
    original = lambda x: x.float().double() * 0.7  # noqa: E731
    port = lambda x: with_gradient(original(x), x, slope)  # noqa: E731
    assert status(original, port, randn(50).double() / 3) == verdict


def turned_qr(x):
    q, r = torch.linalg.qr(x.detach())
    signs = r.diagonal().sign()
    return q * signs, r * signs[:, None]


def turned_eigh(x):
    values, vectors = torch.linalg.eigh((x + x.T).detach())
    return values, vectors * torch.tensor([1, -1, -1, 1, 1])


@pytest.mark.parametrize(
    ("original", "port"),
    [
        (lambda x: tuple(torch.linalg.qr(x.detach())), turned_qr),
        (lambda x: tuple(torch.linalg.eigh((x + x.T).detach())), turned_eigh),
    ],
)
def test_other_signs_differ_and_get_a_normalize_that_passes_only_them(original, port):
    x = randn(5, 5)
    detail = function(original, port, x).differences[0].detail
    normalize = eval(re.search("normalize=(.*)", detail)[1])
    assert status(original, port, x, normalize=normalize) == "agree"
    assert status(original, lambda x: port(x.flip(0)), x, normalize=normalize) == "differ"


@pytest.mark.parametrize("dtype", [torch.float8_e4m3fn, torch.float8_e5m2])
def test_float8_crosses_and_one_step_of_it_is_a_fault(dtype):
    def original(x, scale):
        return (x.float() / scale).to(dtype)

    ports = (
        lambda x, scale: (x.float() * (1 / scale)).to(dtype),
        lambda x, scale: (original(x, scale).view(torch.uint8) | 1).view(dtype),
    )
    x = randn(64, 8).to(dtype)
    results = [function(original, port, x, 0.3, vary=True).status for port in ports]
    assert results == ["agree", "differ"]


def test_a_factor_that_is_turned_alone_gets_no_normalize_and_passes_none():
    original, x = (lambda x: tuple(torch.linalg.qr(x.detach()))), randn(5, 5)
    port = lambda x: (turned_qr(x)[0], original(x)[1])  # noqa: E731
    assert "normalize" not in function(original, port, x).differences[0].detail
    detail = function(original, turned_qr, x).differences[0].detail
    assert (
        status(original, port, x, normalize=eval(re.search("normalize=(.*)", detail)[1]))
        == "differ"
    )


def test_an_eigenvalue_may_be_zero_but_for_rounding():
    steps = torch.eye(6).diff(dim=0)
    original = lambda x: torch.linalg.eigh(x.detach())[0]  # noqa: E731
    assert status(original, lambda x: original(x.double()).float(), steps.T @ steps) == "agree"


@pytest.mark.parametrize(("to_whole", "verdict"), [(torch.round, "agree"), (torch.trunc, "differ")])
def test_a_few_of_many_integers_may_cross_a_boundary(to_whole, verdict):
    original, port = (
        (lambda x: (x * 32767).round().short()),
        (lambda x: to_whole(x.double() * 32767).short()),
    )
    x = rand(5000)
    assert not original(x).equal(port(x)) and status(original, port, x) == verdict


@pytest.mark.parametrize(("feedback", "verdict"), [(0.999, "agree"), (0.9989, "differ")])
def test_a_numpy_loop_over_scalars_has_its_noise_measured(feedback, verdict):
    def resonate(x, feedback=0.999):
        x = np.asarray(x)
        y = np.zeros(len(x), x.dtype)
        for n in range(2, len(x)):
            y[n] = x[n] + 1.99 * y[n - 1] - feedback * y[n - 2]
        return y

    port = lambda x: resonate(x.astype("d"), feedback).astype("f")  # noqa: E731
    assert status(lambda x: resonate(x), port, randn(300).numpy()) == verdict


def test_a_function_of_math_may_be_imported_by_name_and_cross_zero():
    port = lambda step: Single(np.cos(np.float32(math.pi) * np.float32(step / 10)))  # noqa: E731
    inputs = [(step,) for step in range(11)]
    assert (
        judged("function", lambda step: cos(math.pi * step / 10), port, inputs=inputs).status
        == "agree"
    )
    assert cos is math.cos


def test_a_time_that_is_ten_milliseconds_late_differs():
    assert status(lambda t: t + 0.1, lambda t: t + 0.11, 1.79e9) == "differ"


@pytest.mark.parametrize(("count", "verdict"), [(4000, "agree"), (4001, "differ")])
def test_overlapping_windows_may_each_be_summed_in_a_loop(count, verdict):
    original = lambda x: F.avg_pool2d(x.detach(), (1, 4000), stride=1)  # noqa: E731

    def port(x):
        windows = x.detach().unfold(-1, 4000, 1).numpy()
        return torch.from_numpy(np.add.accumulate(windows[..., ::-1], -1)[..., -1] / count)

    assert status(original, port, rand(1, 2, 4100)) == verdict
