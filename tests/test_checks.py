"""End to end, on projects/checks: right code agrees, and each check catches its planted fault."""

import re
from pathlib import Path

import pytest


def found(case):
    return {(difference["aspect"], difference["where"]) for difference in case["differences"]}


@pytest.mark.parametrize(
    "name",
    [
        "right",
        "tolerated",
        "seeded",
        "BatchNorm1d_right",
        "soft",
        "keywords",
        "indices",
        "weighted",
        "conv",
        "double",
        "nested",
        "ranks",
        "cloned",
        "initialiser",
        "clipped",
    ],
)
def test_right_code_agrees_and_proves_it(checks, name):
    case = checks.cases[name]
    assert (case["status"], case["expected"]) == ("agree", True), checks.output
    assert case["proving_samples"] == case["samples"] > 0


@pytest.mark.parametrize(
    ("name", "differences"),
    [
        ("wrong_dim", {("output", ""), ("input_grad", "i0")}),
        ("half_detached", {("input_grad", "i0")}),
        ("detached", {("input_grad", "i0")}),
        ("wrong_dtype", {("output", "")}),
        ("wrong_shape", {("output", "")}),
        ("wrong_structure", {("output", "")}),
        ("a_little_off", {("output", "")}),
        ("changes_input", {("state", "i0")}),
        ("refuses", {("refusal", "")}),
        ("unbatched", {("refusal", "")}),
        ("hidden_by_gradients", {("refusal", "")}),
        ("in_place", {("output", "")}),
        ("wrong_axis", {("output", ""), ("input_grad", "input")}),
        ("detached_extra", {("input_grad", "e0")}),
        ("python_backward", {("refusal", "backward")}),
        ("BCEWithLogitsLoss", {("init", "weight")}),
        ("group", {("output", "[0]['parameters'][0]")}),
        ("curve", {("output", "[1][0]"), ("output", "[3][0]")}),
        ("converted", {("state", "num_batches_tracked")}),
        ("initial", {("init", "weight")}),
        ("BatchNorm1d_no_weights", {("names", "weight"), ("names", "bias")}),
        ("BatchNorm1d_wrong_eps", {("output", ""), ("input_grad", "i0"), ("param_grad", "weight")}),
    ],
)
def test_a_planted_fault_is_caught(checks, name, differences):
    case = checks.cases[name]
    assert (case["status"], case["expected"], found(case)) == ("differ", False, differences)


def test_buffers_are_compared_after_training(checks):
    differences = checks.cases["BatchNorm1d_wrong_momentum"]["differences"]
    in_training = {(d["aspect"], d["where"]) for d in differences if d["mode"] == "train"}
    assert in_training == {("state", "running_mean"), ("state", "running_var")}


@pytest.mark.parametrize("name", ["both_refuse", "all_nan", "refused_later"])
def test_some_agreement_proves_nothing(checks, name):
    case = checks.cases[name]
    assert (case["status"], case["proving_samples"]) == ("unproven", 0)
    assert case["caveats"] and not case["expected"]


@pytest.mark.parametrize(
    ("name", "status", "message"),
    [
        ("no_such_api", "absent", "C++ has no F::hardswish"),
        ("no_such_option", "absent", "bias: C++ has no such option"),
        ("no_such_value", "absent", "dim: C++ takes an integer, not None"),
        ("unsayable_call", "error", "No call ran on both sides"),
        ("no_inputs", "error", "`inputs` is empty"),
        ("no_calls", "error", "`inputs` is empty"),
        ("cannot_cross", "error", "cannot be passed to C++"),
        ("python_raises", "error", "Its Python side raises IndexError"),
        ("no_such_call", "error", "has no call `stpe`; it has step,"),
        ("ill_typed", "error", "Its call of `step` raises TypeError"),
        ("no_such_label", "error", "Is it torch::optim::SGD?"),
        ("no_cpp", "error", "neither `cpp_options_args` nor `cpp_function_call`"),
    ],
)
def test_what_was_not_checked_never_passes(checks, name, status, message):
    case = checks.cases[name]
    assert (case["status"], case["expected"]) == (status, False)
    assert message in case["message"]


def test_what_was_not_compared_is_noted(checks):
    assert "both sides refuse 1 of 1 calls: IndexError" in checks.cases["both_refuse"]["message"]
    assert "weighted: left out: the gradients of some inputs" in checks.output
    assert "other_layout: random numbers were drawn in another layout" in checks.output
    assert checks.cases["other_layout"]["status"] == "agree"


def test_a_second_case_of_one_name_is_an_error(checks):
    [second] = [case for name, case in checks.cases.items() if name.startswith("right_duplicate")]
    assert second["status"] == "error"
    assert "Two cases are named test_torch_nn_functional_right" in second["message"]


def test_xfail_is_strict(checks):
    assert checks.cases["expected"]["expected"]
    assert not checks.cases["expected_but_right"]["expected"]


def test_a_failure_says_what_where_how_much_and_what_next(checks):
    assert checks.status == 1
    assert re.search(
        r"F::softmax differs on cpu, float32\n"
        r"  Python +F\.softmax\(float32\[3, 4\], dim=1\)\n"
        r"  C\+\+ +F::softmax\(i0, 0\)\n"
        r"  output +12 of 12 values differ; worst at \[\d, \d\]: Python \S+, C\+\+ \S+ \(\S+ rounding budgets\)\n"
        r"  input_grad +i0: .*\n"
        r"  declared +test_torch_nn_functional_wrong_dim at test_checks.py:\d+\n"
        r"  rerun +pytest test_checks.py::test_torch_nn_functional_wrong_dim\n",
        checks.output,
    )


def test_an_optimizer_agrees_step_by_step(checks):
    assert (checks.cases["sgd"]["status"], checks.cases["sgd"]["samples"]) == ("agree", 3)


def test_a_cause_in_the_base_class_still_fails_a_users_case(checks):
    causes = {difference["cause"]["id"] for difference in checks.cases["twice"]["differences"]}
    assert (causes, checks.cases["twice"]["expected"]) == ({"module-shared-parameters"}, False)


def test_a_result_names_only_the_aspects_that_were_compared(checks):
    assert checks.cases["soft"]["aspects"] == ["input_grad", "output", "refusal", "state"]
    assert {"param_grad", "init", "names"} <= set(checks.cases["conv"]["aspects"])
    assert checks.cases["both_refuse"]["aspects"] == []


def test_a_curve_that_differs_is_described(checks):
    assert re.search(r"output +\[1\]\[0\]: Python 0.5, C\+\+ 1.0", checks.output)


def test_a_user_is_told_of_a_known_difference(checks):
    assert re.search(r"known +[\w-]+-unbatched: C\+\+ demands a batch dimension", checks.output)


def test_other_values_a_subset_or_another_order_start_no_compiler(runner, checks):
    folder = runner.root / "checks"
    source = (
        (folder / "test_checks.py").read_text().replace("(3, 4)", "(5, 2)").replace("1e-2", "1e-4")
    )
    (folder / "changed.py").write_text(source)
    names = ["conv", "test_torch_nn_functional_tolerated", "test_torch_nn_BatchNorm1d_wrong_eps"]
    again = runner.run(folder, *(f"changed.py::{name}" for name in names))
    assert "parity: " not in again.output
    assert again.cases["tolerated"]["status"] == "differ"
    name = "BatchNorm1d_wrong_eps"
    assert again.cases[name]["differences"] == checks.cases[name]["differences"]


def test_a_tracker_sets_the_expectations_of_dicts(runner, checks):
    folder = runner.root / "checks"
    (folder / "tracker.md").write_text("## torch::nn::functional\nF::softmax|No|No\n")
    run = runner.run(
        folder, "-o", "parity_tracker=tracker.md", "-k", "wrong_dim or tolerated or seeded"
    )
    assert run.cases["wrong_dim"]["expected"] and run.cases["tolerated"]["expected"]
    assert run.cases["seeded"]["status"] == "error"
    assert "tracker.md has no row for F::dropout" in run.cases["seeded"]["message"]


@pytest.mark.long
def test_two_xdist_workers_build_once_and_always_run_the_self_checks(runner, faults):
    run = runner.run(
        Path(__file__).parents[1], "parity/", "-n2", "-v", "-m", "derived", "-k", "hardtanh"
    )
    assert run.status == 0, run.output
    assert run.output.count("linking took") == 1
    assert run.output.count("PASSED parity/libtorch/suite/test_self_check.py") == 4
    assert {name: case["status"] for name, case in run.cases.items()} == {
        "hardtanh": "differ",
        "hardtanh_": "absent",
        "module_Hardtanh": "agree",
    }
