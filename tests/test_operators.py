"""End to end, on projects/operators: the faults that one tidy input hides, and TorchScript."""

import re
import subprocess

import pytest
from torch.utils.cpp_extension import include_paths

RIGHT = """archived shared complex threads check throw conjugate negative cleared
unvaried varied cube for_inference by_name half scripted expression scripted_original frozen"""
OF_LAYOUT = {
    "data_ptr": "values differ",
    "channels_last": r"strides are \(60, 20, 5, 1\) in Python, and \(60, 1, 15, 3\) in C",
    "alias": "shares memory with `x`",
    "scratch": "shares memory with the result of the call before",
}
WRONG = {
    "complex": "values differ",
    "threads": "rounding budgets",
    "at": "_M_range_check",
    "view": "is invalid for input of size",
    "conjugate": "values differ",
    "gradient": r"C\+\+ nan",
    "buffer": "values differ",
    "dangling": "values differ",
    "undefined": "requires a gradient but gives none",
    "no_autograd": "requires a gradient but gives none",
    "second": "values differ",
    "spoiling": "overwrites the gradient that it is given",
    "incoming": "values differ",
    "frozen_branch": "values differ",
    "frozen_mode": r"the first layer that differs \(Dropout\)",
}


@pytest.fixture(scope="module")
def operators(runner, faults):
    folder, flags = runner.root / "operators", [f"-isystem{path}" for path in include_paths()]
    compiler = ["g++", "-std=c++20", "-fPIC", *flags, "registered.cpp"]
    for command in (
        [*compiler, "-DKIND=archived", "-c"],
        ["ar", "rcs", "libarchived.a", "registered.o"],
        [*compiler, "-DKIND=shared", "-shared", "-o", "libshared.so"],
    ):
        subprocess.run(command, cwd=folder, check=True)
    return runner.run(folder)


@pytest.mark.parametrize("name", RIGHT.split())
def test_a_right_operator_agrees(operators, name):
    case = operators.cases[f"right_{name}"]
    assert case["status"] == "agree", case


@pytest.mark.parametrize(("name", "detail"), (OF_LAYOUT | WRONG).items())
def test_a_wrong_operator_differs(operators, name, detail):
    case = operators.cases[f"wrong_{name}"]
    assert case["status"] == "differ" and re.search(detail, case["differences"][0]["detail"]), case


@pytest.mark.parametrize(
    ("name", "waiver"),
    [
        ("data_ptr", "layout"),
        ("alias", "aliasing"),
        ("scratch", "aliasing"),
        ("frozen_branch", "size"),
    ],
)
def test_a_fault_fails_though_nobody_asked_for_variations(operators, name, waiver):
    case = operators.cases[f"default_{name}"]
    assert (case["status"], case["waivable"]) == ("differ", [waiver]), case


def test_other_strides_alone_are_no_fault_by_default(operators):
    case = operators.cases["default_channels_last"]
    assert case["status"] == "agree" and re.search(OF_LAYOUT["channels_last"], str(case["notes"]))


def test_a_second_derivative_and_an_incoming_gradient_are_named(operators):
    [second], [incoming] = (
        operators.cases[f"wrong_{n}"]["differences"] for n in ("second", "incoming")
    )
    assert second["where"] == "x, second derivative"
    assert incoming["variation"].startswith("the incoming gradient transposed")


def test_a_dangling_tensor_suggests_the_sanitizer(operators):
    assert "--parity-sanitize" in str(operators.cases["wrong_dangling"]["notes"])


def test_a_clear_refusal_is_listed_and_does_not_fail(operators):
    refused = operators.cases["right_varied"]["unsupported"]
    assert "float64: expected scalar type Float but found Double" in refused


def test_a_port_that_meets_a_known_difference_is_told_its_workaround(operators):
    trapped, other = operators.cases["trapped"], operators.cases["not_trapped"]
    assert [cause["id"] for cause in trapped["suspects"]] == ["attention-bool-mask"]
    assert re.search(
        r"suspect +attention-bool-mask: .*\n +workaround .*\n.*masked_fill", operators.output
    )
    assert (other["status"], other["suspects"]) == ("differ", [])
