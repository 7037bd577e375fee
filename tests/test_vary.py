"""Derived inputs, `normalize` and callables in C++'s place, all in this process."""

import math

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from mimic import checked, judged
from torch.autograd.function import once_differentiable

from parity.core.model.errors import CaseError

x, w = torch.randn(2, 4, 8, generator=torch.Generator().manual_seed(0))


def raw(tensor):
    """As a kernel reads it that looks at neither strides nor offset."""
    return tensor.as_strided(tensor.shape, torch.empty(tensor.shape).stride(), 0)


def refuses(x):
    if not x.is_contiguous():
        raise RuntimeError("x must be contiguous")
    return x * 2


def softmax(x):
    shifted = (x - x.detach().amax(-1, True)).exp() if x.numel() else x
    return shifted / shifted.sum(-1, True)


def blocks(x):
    return x[:, : x.shape[1] // 4 * 4].sum(1)


@pytest.mark.parametrize(
    ("kind", "python", "port", "variation"),
    [
        ("layout", lambda x: x * 2, lambda x: raw(x) * 2, "`x` transposed"),
        ("layout", lambda x: x * 2, lambda x: raw(x.contiguous()) * 2, "`x` unaligned"),
        ("size", lambda x: x.sum(1), blocks, "the size 8 changed to 1"),
        ("size", lambda x: x.sum(0), lambda x: x[0] + x[1:].sum(0) if len(x) else w[0], "to 0"),
        ("values", lambda x: x.softmax(1), lambda x: x.exp() / x.exp().sum(1, True), "times 100"),
        (
            "size",
            lambda x: x * 2,
            lambda x: F.pad(x[:65535] * 2, (0, 0, 0, max(len(x) - 65535, 0))),
            "to 65537",
        ),
        ("size", lambda x: x.softmax(-1), lambda x: x.softmax(1), "one more dimension"),
        (
            "values",
            lambda x: F.softplus(x),
            lambda x: x.relu() + (-x.abs()).exp().log1p(),
            "zeros in `x`",
        ),
        ("values", lambda x: x.expm1(), lambda x: x.exp() - 1, "times 0.001"),
        ("values", lambda x: x.relu(), lambda x: x.where(x > 0, 0), "a NaN in `x`"),
        ("values", lambda x: x.round(), lambda x: (x + 0.5).floor(), "ties in `x`"),
        ("values", lambda x: x.norm(dim=1), lambda x: x.square().sum(1).sqrt(), "all zeros"),
        ("dtype", lambda x: x.exp(), lambda x: x.float().exp().to(x.dtype), "float64"),
    ],
)
def test_a_variation_shows_what_the_tidy_input_hides(kind, python, port, variation):
    assert checked(python, port, x, vary=False).status == "agree"
    result = checked(python, port, x, vary=kind)
    assert result.status == "differ" and variation in result.differences[0].variation
    # What is printed fails as an input of its own.
    pasted = eval(result.differences[0].case)
    assert pasted[0].numel() < 8 or "65537" in variation
    assert checked(python, port, *pasted, vary=False).status == "differ"


@pytest.mark.parametrize(
    ("python", "port", "arguments"),
    [
        (lambda x: x.softmax(-1), softmax, (x,)),
        (lambda x, w: x * w.sum(0), lambda x, w: x * w.flip(0).sum(0), (x, w)),
        (lambda x: x.softmax(1), lambda x: x.softmax(-1), (x,)),
        (lambda x: x.abs(), lambda x: x.where(x > 0, -x), (x,)),
        (lambda x, w: (x * w).relu().sum(0), lambda x, w: (x * w).clamp_min(0).sum(0), (x, w[0])),
        (lambda x, w: x.maximum(w), lambda x, w: x.where(~(x < w) & ~w.isnan(), w), (x, w)),
        (lambda x: x.amax(1), lambda x: x.max(1).values, (x,)),
        (lambda x: x.argmax(1), lambda x: x.shape[1] - 1 - x.flip(1).argmax(1), (x,)),
        (lambda i, w: F.embedding(i, w), lambda i, w: w[i], (torch.tensor([3, 0, 2]), w)),
        (lambda a: a * 2, lambda a: a + a, (x.numpy(),)),
    ],
)
def test_right_code_that_is_written_another_way_passes_every_variation(python, port, arguments):
    result = checked(python, port, *arguments, vary=True)
    assert result.status == "agree", result.differences
    assert result.variations["agree"] > 40


def test_a_clear_refusal_is_unsupported_and_one_of_python_is_dropped():
    result = checked(lambda x: x.view(4, 8) * 2, refuses, x, vary=["layout", "Size"])
    assert result.status == "agree" and result.variations["unsupported"] == 4
    assert result.unsupported == ("`x` transposed and 3 more: RuntimeError: x must be contiguous",)


def test_sizes_that_belong_together_change_together_and_indices_stay_valid():
    seen = []

    def gated(both, gain, index, n):
        return both[index, :n] * both[index, n:] * gain.view(n)

    def port(both, gain, index, n):
        seen.append((*both.shape, len(gain), n, int(index.max()) if len(index) else 0))
        return gated(both, gain, index, n)

    result = checked(gated, port, torch.randn(5, 6), w[0, :3], torch.tensor([4, 1]), 3, vary="size")
    assert result.status == "agree" and {(5, 34, 17, 17, 4), (2, 6, 3, 3, 1)} <= set(seen)


def test_a_square_input_is_made_oblong():
    result = checked(
        lambda x: x.mean(1), lambda x: x.sum(1) / len(x), x[:, :4].clone(), vary="size"
    )
    assert "last size 4" in result.differences[0].variation


def test_an_original_that_keeps_a_state_gets_no_variations():
    ours, theirs = [], []
    sides = (lambda x, own=own: x * (own.append(0) or len(own)) for own in (ours, theirs))
    result = checked(*sides, x, vary=True)
    assert result.status == "unproven" and "no variation was tried" in result.caveats[0]


def cube(wrapper, squared):
    class Cube(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            context.save_for_backward(x)
            return x**3

        @staticmethod
        @wrapper
        def backward(context, gradient):
            return 3 * gradient * squared(*context.saved_tensors)

    return checked(lambda x: x * x * x, Cube, x)


def test_second_derivatives_are_compared_where_both_sides_have_them():
    assert cube(lambda f: f, torch.square).notes[:-1] == ()
    assert cube(lambda f: f, lambda x: x * x.detach()).status == "differ"
    lacking = cube(once_differentiable, torch.square)
    assert lacking.status == "agree" and "second derivatives" in lacking.left_out[0]


def test_a_callable_gets_a_proven_cause():
    [found, *_] = checked(lambda x: (x + 1).exp(), lambda x: (x + 2).exp(), x).differences
    assert found.diagnosis.proven and "adds 2" in found.diagnosis.text


def test_normalize_forgives_an_order_and_nothing_else():
    def by_first(boxes):
        return boxes[boxes[:, 0].argsort()]

    def result(port):
        return checked(lambda x: x.exp(), port, x, normalize=by_first)

    assert result(lambda x: x.flip(0).exp()).status == "agree"
    assert result(lambda x: x.flip(0).exp() * 1.001).status == "differ"
    assert result(lambda x: x.exp() + (x - x.detach())).differences[0].aspect == "input_grad"
    assert "`normalize` raises" in result(lambda x: x.sum()).differences[0].detail
    with pytest.raises(CaseError, match="On Python's result, `normalize` raises ValueError"):
        checked(torch.exp, torch.exp, x, normalize=math.exp)


def test_normalize_gets_arrays_where_the_original_returns_them():
    def single(array):
        return array.astype(np.float32)

    sides = (lambda a: np.exp(a.astype(np.float64)), lambda a: torch.from_numpy(a).exp())
    assert checked(*sides, x.numpy()).status == "differ"
    assert checked(*sides, x.numpy(), normalize=single).status == "agree"


def test_a_misspelt_kind_is_refused():
    with pytest.raises(ValueError, match="`vary` has 'sizes'"):
        checked(torch.exp, torch.exp, x, vary="sizes")


def test_a_call_that_only_changes_a_state_runs_once():
    ours, theirs = [], []
    assert checked(ours.append, theirs.append, x).status == "agree"
    assert (len(ours), len(theirs)) == (1, 1)


def test_the_mean_of_no_values_is_not_asked_for():
    port = lambda x: x.sum(0) / max(len(x), 1)  # noqa: E731
    assert checked(lambda x: x.mean(0), port, x[:, 0].clone(), vary="size").status == "agree"


def test_a_size_at_which_the_work_explodes_is_dropped():
    sizes = []

    def port(x):
        sizes.append(len(x))
        return x[:, None] - x

    result = checked(lambda x: x[:, None] - x, port, x[0].detach(), vary="size")
    assert (result.status, max(sizes), result.variations["dropped"]) == ("agree", 1025, 3)


class ForInference(torch.autograd.Function):
    @staticmethod
    def forward(_, x):
        return x.exp()

    @staticmethod
    def backward(*_):
        raise RuntimeError("derivative for mine::exp is not implemented")


@pytest.mark.parametrize(("asks", "status"), [(False, "agree"), (True, "differ")])
def test_an_operator_may_refuse_a_gradient_that_nobody_asks_for(asks, status):
    given = x.detach().requires_grad_(asks)
    assert checked(torch.exp, ForInference.apply, given, vary="layout").status == status


@pytest.mark.parametrize(("method", "status"), [("mul", "agree"), ("mul_", "differ")])
def test_a_backward_must_leave_its_gradient_alone(method, status):
    class Twice(torch.autograd.Function):
        forward = staticmethod(lambda _, x: x * 2)
        backward = staticmethod(lambda _, gradient: getattr(gradient, method)(2))

    result = checked(lambda x: x + x, Twice, x, vary="layout")
    assert result.status == status
    assert all("overwrites the gradient" in item.detail for item in result.differences[:1])


def test_equal_integers_are_told_apart():
    def padded(x, left, right):
        return F.pad(x, (left, right))

    def right(x, left, right):
        return torch.cat(
            [x.new_zeros(*x.shape[:-1], left), x, x.new_zeros(*x.shape[:-1], right)], -1
        )

    assert checked(padded, right, x, 1, 1, vary="size").status == "agree"
    [found, *_] = checked(padded, lambda x, a, b: padded(x, b, a), x, 1, 1, vary="size").differences
    assert found.variation.startswith("one integer changed from 1 to 2")


def test_a_float_argument_is_tried_at_zero():
    def added(x, beta):
        return torch.addmm(x[:, :4], x, w.t(), beta=beta)

    def divided(x, beta):
        return beta * (x[:, :4] + x @ w.t() / beta)

    assert (
        checked(added, lambda x, b: b * x[:, :4] + x @ w.t(), x, 0.5, vary="values").status
        == "agree"
    )
    [found, *_] = checked(added, divided, x, 0.5, vary="values").differences
    assert found.variation.startswith("0.0 for 0.5")


@pytest.mark.parametrize(("extra", "status"), [(0, "agree"), (1, "differ")])
def test_a_long_bag_is_a_long_sum(extra, status):
    def port(table, indices):
        return (table[indices].double().sum(0, True) / (len(indices) + 20 * extra)).float()

    def original(table, indices):
        return F.embedding_bag(indices, table, torch.tensor([0]))

    assert checked(original, port, x, torch.arange(20_000) % 4, vary=False).status == status


def test_new_memory_times_zero_is_not_zero():
    def port(x):
        return x + 0 * torch.empty(4096)[: x.numel()].view_as(x)

    assert checked(lambda x: x + 0, port, x).status == "differ"


def test_a_maximum_that_starts_at_zero_is_caught():
    def port(x):
        top = x.detach().amax(1, True).clamp_min(0)
        return (x - top).exp().sum(1).log() + top[:, 0]

    result = checked(lambda x: x.logsumexp(1), port, x[:, :1] + w.abs().expand(4, 8), vary="values")
    assert result.status == "differ"


def test_integers_are_negated_unless_they_are_indices():
    ids = torch.tensor([3, 0, 7])
    result = checked(lambda n: n % 5, lambda n: n.fmod(5), ids, vary="values")
    assert result.status == "differ" and "negated" in result.differences[0].variation
    assert (
        checked(lambda n: n % 5, lambda n: (n.fmod(5) + 5).fmod(5), ids, vary="values").status
        == "agree"
    )
    table = torch.arange(8)
    assert checked(lambda n: table[n], lambda n: n + 0, ids, vary="values").status == "agree"


def test_a_cast_that_is_undefined_in_the_original_is_dropped():
    def python(x):
        return (x * 8).round().clamp(-128, 127).to(torch.int8)

    def port(x):
        return python(x.nan_to_num(-128))

    assert checked(python, port, x, vary="values").status == "agree"


def quantizer(limit, dim, rounded=torch.round, scaled=lambda x, top, limit: x / (top / limit)):
    def quantize(x):
        top = x.abs().amax(dim, True).clamp_min(1e-20)
        return rounded(scaled(x, top, limit)).to(torch.int16)

    return quantize


def half_away(x):
    return (x + 0.5 * x.sign()).trunc()


@pytest.mark.parametrize("dim", [0, 1])
@pytest.mark.parametrize("limit", [127, 7, 8])
def test_a_quantizers_tie_rule_is_found(limit, dim):
    # Its largest value is one at which plain halves give no tie.
    blocks = torch.rand(8, 16, generator=torch.Generator().manual_seed(1))
    blocks[0], blocks[:, 0] = 1.3, 1.3
    python = quantizer(limit, dim)
    result = checked(python, quantizer(limit, dim, half_away), blocks, vary="values")
    assert result.status == "differ"
    assert f"halves beside -{limit}" in result.differences[0].variation


@pytest.mark.parametrize("limit", [127, 7])
def test_a_quantizer_may_multiply_by_the_inverse_of_its_scale(limit):
    blocks = torch.randn(8, 32, generator=torch.Generator().manual_seed(0))
    port = quantizer(limit, 1, scaled=lambda x, top, limit: x * (limit / top))
    result = checked(quantizer(limit, 1), port, blocks, vary=["values", "size"])
    assert result.status == "agree", result.differences


def test_a_failing_variation_gets_its_lines_and_a_proven_cause():
    def python(x):
        return (x.square().mean(1) + 1e-12).rsqrt()

    def port(x):
        return (x.square().mean(1) + 1e-9).rsqrt()

    result = judged("function", python, port, inputs=[(x,)], vary="values", allow="nonfinite")
    [found, *_] = result.differences
    assert "times 0.001" in found.variation and found.python_line
    assert found.cpp_line == f"{__file__}:{port.__code__.co_firstlineno + 1}"
    assert found.diagnosis.proven, found


def test_each_kind_of_variation_reports_its_own_and_shrinking_keeps_the_failure():
    def port(x):
        return x.where(x > 0, 0).squeeze(0)

    result = checked(torch.relu, port, x, vary=["values", "size"])
    found = {item.check: item for item in result.differences[::-1]}
    assert result.waivable == ("nonfinite", "size")
    assert (found["nonfinite"].fact, found["size"].fact) == ("values", "unequal")
    assert len(eval(found["nonfinite"].case)[0]) == 2


def test_values_are_combined_with_a_size_that_leaves_a_remainder():
    def port(x, filler):
        return F.pad(x, (0, -x.shape[-1] % 8 * (x.shape[-1] > 16)), value=filler).amax(-1)

    def result(filler):
        sides = torch.no_grad()(lambda x: x.amax(-1)), torch.no_grad()(lambda x: port(x, filler))
        return checked(*sides, x, vary=["size", "values"], allow="nonfinite")

    assert "changed to 31, and `x` minus 1000" in result(0.0).differences[0].variation
    assert result(-math.inf).status == "agree"


def test_a_flag_is_flipped_only_if_the_original_reads_it():
    def python(x, is_exact):
        return F.gelu(x, approximate="none" if is_exact else "tanh")

    [found, *_] = checked(python, lambda x, _: F.gelu(x), x, True, vary="values").differences
    assert found.variation.startswith("False for True")
    sides = lambda x, is_last: x * 2, lambda x, is_last: x * (1 + is_last)
    assert checked(*sides, x, True, vary="values").status == "agree"


def test_results_of_other_lengths_say_what_each_side_lacks():
    boxes = torch.tensor([[0.0, 1], [2, 3], [4, 5], [6, 7]])
    [found, *_] = checked(lambda b: b[[0, 1, 2]], lambda b: b[[0, 3]], boxes).differences
    assert "C++ lacks 2 items of Python's: [1] = (2, 3), [2] = (4, 5)" in found.detail
    assert "Python lacks 1 item of C++'s: [1] = (6, 7)" in found.detail


def test_zeros_are_combined_with_the_second_derivative():
    result = checked(torch.square, lambda x: (x * x).where(x != 0, 0), x[0], vary="values")
    assert "for the second derivative" in result.differences[0].variation
