"""The line of a fault among stored numbers, forwards and backwards, with Python in C's place."""

import linecache
import math
from functools import partial

import pytest
import torch
from stored import Buffer, Traced, in_plain_c
from torch import nn

from parity.core.model.errors import BuildError

ROWS, WIDTH = 5, 6
generator = torch.Generator().manual_seed(0)
x, first, second = (torch.randn(n, WIDTH, generator=generator) / 2 for n in (ROWS, WIDTH, WIDTH))
model = nn.Sequential(nn.Linear(WIDTH, WIDTH, False), nn.Tanh(), nn.Linear(WIDTH, WIDTH, False))


def text_of(place):
    file, _, number = place.rpartition(":")
    return linecache.getline(file, int(number))


def forward(x, first, second):
    return torch.func.functional_call(model, {"0.weight": first, "2.weight": second}, x)


def linear(out, start, row, weight):
    for o in range(WIDTH):
        out[start + o] = 0
        for i in range(WIDTH):
            out[start + o] += weight[o, i] * row[i]  # helper


def row_by_row(fault, x, first, second):
    x, first, second = (each.numpy() for each in (x, first, second))
    hidden, inner, out = Buffer(WIDTH), Buffer(WIDTH), Buffer(len(x) * WIDTH)
    for number, row in enumerate(x):
        linear(hidden, 0, row, first)
        for i in range(WIDTH):
            if fault == "sigmoid":
                hidden[i] = 1 / (1 + math.exp(-hidden[i]))  # sigmoid
            elif fault == "unknown":
                hidden[i] = math.erf(hidden[i])  # unknown
            else:
                inner[i] = math.exp(min(2 * hidden[i], 80))  # Python has no such value
                hidden[i] = 1 - 2 / (inner[i] + (1.2 if fault == "later" else 1))  # later
        linear(out, number * WIDTH, hidden.values, second.T if fault == "helper" else second)
    return out.tensor(-1, WIDTH)


def located(fault, **options):
    return in_plain_c(forward, partial(row_by_row, fault), x, first, second, **options)


def test_right_loops_agree_and_no_store_is_recorded():
    asked = []
    assert located("", traced=lambda *given: asked.append(given)).status == "agree"
    assert not asked


@pytest.mark.parametrize(
    ("fault", "layer", "cause"),
    [("sigmoid", "1", "computes sigmoid"), ("helper", "2", "transposed"), ("unknown", "1", None)],
)
def test_a_fault_gets_its_line_row_by_row(fault, layer, cause):
    result = located(fault)
    [found] = result.differences
    assert found.where == layer and text_of(found.cpp_line).endswith(f"# {fault}\n")
    assert (
        (cause in found.diagnosis.text and found.diagnosis.proven) if cause else not found.diagnosis
    )
    assert ("called from" in found.detail) == (fault == "helper")
    standings = {each.name: each.standing for each in result.layers}
    assert (standings[""], standings["0"], standings[layer]) == ("differs", "agrees", "first")


def test_a_value_that_python_lacks_on_the_way_gives_a_stretch_and_no_line():
    [found] = located("later").differences
    start, _, end = found.detail.partition("stretch from test_stores.py:")[2].split()[:3]
    assert found.where == "1" and found.cpp_line is None
    assert "no such value" in text_of(f"{__file__}:{start}")
    assert "# later" in text_of(f"{__file__}:{end.partition(':')[2]}")


def test_a_second_build_that_fails_costs_only_the_line():
    def fails(case, trial):
        raise BuildError("no such flag")

    result = located("sigmoid", traced=fails)
    [found] = result.differences
    assert found.diagnosis.proven and found.cpp_line is None
    assert any("gets no line: no such flag" in note for note in result.notes)


def test_a_second_build_that_gives_other_results_names_no_line():
    result = located("sigmoid", traced=partial(Traced, partial(row_by_row, "helper")))
    assert result.differences[0].cpp_line is None
    assert any("other results" in note for note in result.notes)


def gradients(way, x, first, second):
    weights = [each.detach().requires_grad_() for each in (first, second)]
    with torch.enable_grad():
        loss = forward(x, *weights).square().sum()
        if way == "grad":
            found = torch.autograd.grad(loss, weights)
        else:
            loss.backward()
            found = [each.grad for each in weights]
    return [loss.detach(), torch.stack(found)]


def linear_backward(dx, dweight, start, dy, x, weight, sign=1):
    for row in range(len(x)):
        for o in range(WIDTH):
            for i in range(WIDTH):
                dx[row * WIDTH + i] += sign * dy[row * WIDTH + o] * weight[o, i]  # sign
                dweight[start + o * WIDTH + i] += dy[row * WIDTH + o] * x[row, i]  # input


def by_hand(fault, x, first, second):
    x, first, second = (each.numpy() for each in (x, first, second))
    before, hidden, y, dy, dhidden, dbefore, dx = (Buffer(x.size) for _ in range(7))
    dweights, rows = Buffer(2 * WIDTH * WIDTH), lambda each: each.values.reshape(x.shape)
    for row in range(len(x)):
        linear(before, row * WIDTH, x[row], first)
    for i in range(x.size):
        hidden[i] = math.tanh(before[i] * (1.5 if fault == "forward" else 1))  # forward
    for row in range(len(x)):
        linear(y, row * WIDTH, rows(hidden)[row], second)
    for i in range(x.size):
        dy[i] = 2 * y[i] + (fault if isinstance(fault, float) else 0)  # slight
    read = rows(before if fault == "input" else hidden)
    linear_backward(dhidden, dweights, WIDTH**2, dy, read, second, -1 if fault == "sign" else 1)
    for i in range(x.size):
        dbefore[i] = dhidden[i] * (1 - hidden[i] ** (1 if fault == "square" else 2))  # square
    linear_backward(dx, dweights, 0, dbefore, x, first)
    return [torch.tensor((y.values**2).sum()), dweights.tensor(2, WIDTH, WIDTH)]


@pytest.mark.parametrize("way", ["grad", "backward"])
def test_a_right_backward_pass_agrees(way):
    result = in_plain_c(partial(gradients, way), partial(by_hand, ""), x, first, second)
    assert result.status == "agree"


@pytest.mark.parametrize(
    ("way", "fault", "layer", "step"),
    [
        ("grad", "square", "1", "tanh"),
        ("backward", "square", "1", "tanh"),
        ("backward", "sign", "2", "linear"),
        ("grad", "input", "2", "linear"),
    ],
)
def test_a_wrong_gradient_is_laid_on_its_layer_and_its_line(way, fault, layer, step):
    result = in_plain_c(partial(gradients, way), partial(by_hand, fault), x, first, second)
    [found] = result.differences
    assert found.where == layer and text_of(found.cpp_line).endswith(f"# {fault}\n")
    assert f"the first backward step that differs is that of {step}" in found.detail
    assert [(each.name, each.standing) for each in result.layers] == [
        ("", "differs"),
        (layer, "first"),
    ]


@pytest.mark.parametrize("offset", [2.3e-4, 5e-4])
def test_a_slight_fault_of_a_gradient_is_laid_on_no_other_line(offset):
    python, port = partial(gradients, "backward"), partial(by_hand, offset)
    [found] = in_plain_c(python, port, x, first, second).differences
    assert not found.cpp_line or text_of(found.cpp_line).endswith("# slight\n")


def test_a_fault_of_the_forward_pass_is_not_laid_on_the_backward_one():
    python, port = partial(gradients, "backward"), partial(by_hand, "forward")
    found = in_plain_c(python, port, x, first, second).differences[0]
    assert text_of(found.cpp_line).endswith("# forward\n") and "backward" not in found.detail
    assert "factor, 1.5" in found.diagnosis.text


def test_a_limit_on_the_time_among_stores_leaves_the_verdict(monkeypatch):
    monkeypatch.setattr("parity.ports.locate.locator._SECONDS_AMONG_STORES", -1)
    result = located("sigmoid")
    assert result.status == "differ" and not result.differences[0].cpp_line
    assert any("take too long to find" in note for note in result.notes)


def of_four_columns(stride, x):
    flat, out = x.flatten().numpy(), Buffer(ROWS * 4)
    for row in range(ROWS):
        for i in range(4):
            out[row * 4 + i] = math.exp(flat[row * stride + i])  # stride
        total = out.values[row * 4 :][:4].sum()
        for i in range(4):
            out[row * 4 + i] = out.values[row * 4 + i] / total
    return out.tensor(ROWS, 4)


def test_a_line_that_is_right_only_in_part_is_the_faulty_one():
    wrong, right = (
        in_plain_c(lambda x: x[:, :4].softmax(1), partial(of_four_columns, stride), x)
        for stride in (4, WIDTH)
    )
    assert text_of(wrong.differences[0].cpp_line).endswith("# stride\n")
    assert right.status == "agree"


def scaled_by_zero(x):
    flat, out = x.flatten().numpy(), Buffer(x.numel())
    scores = Buffer(x.numel())
    for at in range(len(flat)):
        scores[at] = flat[at] * (1 // 2)  # zero
    for at in range(len(flat)):
        out[at] = math.cos(scores[at]) + flat[at] / 3
    return out.tensor(ROWS, WIDTH)


def test_a_factor_of_zero_is_not_laid_on_a_later_line():
    [found] = in_plain_c(lambda x: (x * 0.5).cos() + x / 3, scaled_by_zero, x).differences
    assert "multiplies by 0 where" in found.diagnosis.text and found.diagnosis.proven
    assert not found.cpp_line or text_of(found.cpp_line).endswith("# zero\n")


def accumulated(fault, dw, dy, x, w):
    dx, out = Buffer(WIDTH), Buffer(WIDTH)
    for i in range(WIDTH):
        dx[i] = dy[i] * w[i]
        out[i] = dw[i] + dy[i] * (w[i] if fault else x[i])  # added
    return [dx.tensor(), out.tensor()]


def test_a_gradient_that_is_added_to_a_buffer_gets_its_line():
    def python(dw, dy, x, w):
        x, w = x.detach().requires_grad_(), w.detach().requires_grad_()
        with torch.enable_grad():
            (x * w).backward(dy)
        return [x.grad, dw + w.grad]

    given = [row.clone() for row in first[:4]]
    assert in_plain_c(python, partial(accumulated, False), *given).status == "agree"
    found = in_plain_c(python, partial(accumulated, True), *given).differences[0]
    assert text_of(found.cpp_line).endswith("# added\n") and "that of mul" in found.detail


def normed_in_pairs(x):
    rows, sums, out = x.numpy(), Buffer(4), Buffer(x.numel())
    for number, row in enumerate(rows):
        for lane in range(4):
            sums[lane] = (row[lane::4] ** 2).sum()  # the last two are single squares
        for i in range(WIDTH):
            out[number * WIDTH + i] = row[i] * math.erf(sums.values.sum())
    return out.tensor(ROWS, WIDTH)


def test_partial_sums_that_python_has_by_chance_are_not_blamed():
    [found] = in_plain_c(
        lambda x: x * x.square().sum(1, keepdim=True).rsqrt(), normed_in_pairs, x
    ).differences
    assert found.cpp_line is None and "stretch" in found.detail
