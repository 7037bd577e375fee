"""End to end, on projects/judged: wrong ports fail and right ones pass, at any scale and precision."""

import re

import pytest


@pytest.fixture(scope="module")
def judged(runner, faults):
    return runner.run(runner.root / "judged")


RIGHT = """tiny tiny_number number_that_cancels erf same_draws training_loop detach filled_list sorted array
reads_a_dict says_float mean_loop float32_as_double long_trace more_exact struct keeps_a_state"""


@pytest.mark.parametrize("name", RIGHT.split())
def test_a_right_port_agrees(judged, name):
    case = judged.cases[f"right_{name}"]
    assert (case["status"], case["differences"]) == ("agree", []), case["message"]
    assert case["proving_samples"] == case["samples"]


@pytest.mark.parametrize(
    ("name", "aspect", "where", "detail"),
    [
        ("tiny", "output", "", "64 of 64 values differ"),
        ("tiny_number", "output", "", r"Python 8e-08, C\+\+ .* rounding budgets"),
        ("silu", "output", "", "the fault is in its own code"),
        ("no_bias", "output", "down", "rounding budgets"),
        ("same_draws", "output", "", "values differ"),
        ("temperature", "output", "", "values differ"),
        ("beside_other_draws", "output", "[1]", "rounding budgets"),
        ("training_loop", "output", "", "8 of 10 values differ"),
        ("no_detach", "input_grad", "x", "no gradient reaches it in Python"),
        ("filled_list", "state", "out[0]", r"Python 0.2, C\+\+ -1"),
        ("sorted_copy", "state", "items[0]", r"Python 1, C\+\+ 3"),
        ("array_untouched", "state", "a", "128 of 128 values differ"),
        ("changes_a_dict", "state", "box['width']", r"Python 1, C\+\+ 2"),
        ("long_trace", "output", "calls[199]", "values differ"),
        ("struct_order", "output", "['mu']", "values differ"),
        (
            "uint8",
            "output",
            "",
            "hint: integers compare exactly, so `rtol` and `atol` do not apply",
        ),
        ("tie", "output", "", "hint: the indices pick equal values in argmin"),
    ],
)
def test_a_wrong_port_differs(judged, name, aspect, where, detail):
    case = judged.cases[f"wrong_{name}"]
    assert case["status"] == "differ", case
    first = case["differences"][0]
    assert (first["aspect"], first["where"]) == (aspect, where)
    assert re.search(detail, first["detail"]), first["detail"]


def test_a_trace_ends_at_its_first_difference_that_is_not_rounding(judged):
    case = judged.cases["wrong_long_trace"]
    assert (case["samples"], len(case["differences"])) == (200, 1)


def test_a_pass_says_how_large_a_fault_the_budget_could_hide(judged):
    single, half = judged.cases["right_says_float"], judged.cases["right_erf"]
    assert single["excuses"] == {"rounding": 1} and half["excuses"]["rounding"] == 1
    assert (
        1e-7 < single["hidden_fault"]["value"] < 1e-5 < 1e-3 < half["hidden_fault"]["value"] < 0.03
    )
    assert re.search(
        r"right_erf: 1 call needed the rounding budget, .* a fault of 0.0", judged.output
    )
    assert judged.cases["right_detach"]["excuses"] == {}


@pytest.mark.parametrize(
    ("name", "caveat"),
    [
        ("mostly_refused", "both sides refuse 99 of 100 calls: RuntimeError"),
        ("constant", "every output is the constant 0.0"),
        ("nan", "nothing is proven"),
        ("frozen", "frozen in Python only: weight, bias"),
    ],
)
def test_a_case_that_proves_little_fails(judged, name, caveat):
    case = judged.cases[f"little_{name}"]
    assert (case["status"], case["expected"]) == ("unproven", False), case
    assert case["caveats"][0].startswith(caveat) and f"unproven    {caveat}" in judged.output


def test_the_summary_says_what_a_comparison_of_distributions_could_hide(judged):
    assert judged.cases["right_transposed_draws"]["status"] == "agree"
    assert re.search("right_transposed_draws: .* seeds, which could hide a factor", judged.output)


@pytest.mark.parametrize(
    ("name", "side"), [("both", "Python"), ("cpp", "C++"), ("python", "Python")]
)
def test_running_out_of_memory_is_never_a_refusal(judged, name, side):
    case = judged.cases[f"lost_memory_{name}"]
    [difference] = case["differences"]
    assert (case["status"], difference["side"]) == ("crash", side)
    assert "out of memory" in difference["detail"]
