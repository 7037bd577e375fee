"""End to end, on projects/ports: right ports agree, and each fault is caught, named and located."""

import re

import pytest
from expecttest import assert_expected_inline

from parity.build.codegen.ports import function_entry, object_entry
from parity.core.model.case import Project
from parity.core.model.errors import CaseError
from parity.report.results_file import result_from


@pytest.fixture(scope="module")
def ports(runner, faults):
    # From another folder, since a port's paths are relative to its module.
    return runner.run(runner.root, "ports")


def details(case):
    return {
        (d["aspect"], d["where"]): f"{d['detail']} {(d['diagnosis'] or {}).get('text')}"
        for d in reversed(case["differences"])
    }


AGREE = """structs by_name by_position tuple_in declared enum pair_keys nested set layout float unsigned
keywords overloads template by_hand numpy numpy_strides right net_inference own_ last_false deep_-1 renamed sequential
tied_assigned tied_memory trace trace_forgets trace_module"""


@pytest.mark.parametrize("name", AGREE.split())
def test_a_right_port_agrees(ports, name):
    case = ports.cases[name]
    assert (case["status"], case["api"]) == ("agree", name), case
    assert case["proving_samples"]


@pytest.mark.parametrize(
    ("name", "aspect", "where", "detail"),
    [
        ("wrong_field", "output", "['boxes'][1]['width']", "Python 9, C++ 6"),
        ("wraps", "output", "", "Python 18446744082299486209, C++ 8589934593"),
        ("off_by_one", "output", "", "Python 1152921504606846977"),
        ("cpp_default", "output", "", "Python 2, C++ 3"),
        ("by_hand_asked", "input_grad", "x", "no gradient reaches it in C++"),
        ("transposed", "output", "", "hint: C++ has it transposed"),
        ("large", "output", "", "30 of 3000001 values differ; worst at [29999"),
        ("tiny", "output", "", "Python 5"),
        ("tiny_tensor", "output", "", "values differ"),
        ("rebinds", "state", "x", "values differ"),
        ("other_draws", "output", "", "its distribution differs"),
        ("beside_noise", "output", "", "2000 of 4000 values differ"),
        ("net_same_draws", "output", "", "a constant factor"),
        ("net_changed_input", "output", "blocks.1", "the result of relu by a constant factor, 3."),
        ("drawn", "output", "", "Python -1, C++ 0"),
        ("net_eps", "output", "blocks.1.norm", "the first layer that differs (LayerNorm)"),
        ("net_residual", "output", "blocks.1", "the fault is in its own code"),
        ("net_between", "output", "blocks.1", "C++ leaves out sigmoid"),
        ("net_second_call", "output", "blocks.1.fc", "in its call 2 of 2"),
        ("net_transposed", "output", "blocks.1.fc", "C++ uses `weight` transposed"),
        ("net_unregistered", "output", "blocks.1.drop", "C++ runs it in train mode"),
        ("net_bgr", "output", "", "channels swapped"),
        ("net_unscaled", "output", "", "in which Python divides by 255"),
        ("net_permuted", "output", "", "transposed, in dimensions 1 and 2"),
        ("net_doubled", "output", "", "a constant factor, 2."),
        ("net_rate", "output", "blocks.1.drop", "0.1 for the p of dropout, where Python has 0.5"),
        ("net_detached", "param_grad", "stem.weight", "values differ"),
        ("net_no_grad", "param_grad", "", "C++ computes no gradients"),
        ("net_momentum", "state", "bn.running_mean", "values differ"),
        ("last_true", "output", "2", "the first layer that differs (Conv1d)"),
        ("deep_25", "output", "25", "the first layer that differs (Linear)"),
        ("own_eval", "state", "training", "a forgotten eval()"),
        ("own_blocks.1.fc.bias", "init", "blocks.1.fc.bias", "the loader dropped it"),
        ("own_buffers", "init", "bn.running_var", "the loader dropped it"),
        (
            "not_renamed",
            "names",
            "weight",
            "missing: C++ has no parameter weight; the likely match is linear_weight",
        ),
        ("not_renamed", "names", "linear_weight", "extra: only C++ has this parameter"),
        ("not_renamed", "names", "bias", "Python float32[3], C++ float32[2]"),
        ("not_transposed", "names", "weight", "rename={'weight': ('linear_weight', torch.t)}"),
        ("tied_none", "names", "1.weight", "tied to 0.weight in Python, but separate in C++"),
        ("tied_only_in_cpp", "names", "1.weight", "tied to 0.weight in C++, but not in Python"),
        ("trace_wrong", "output", "calls[7]", "Python 4, C++ 5"),
    ],
)
def test_a_fault_is_caught_and_named(ports, name, aspect, where, detail):
    assert ports.cases[name]["status"] == "differ"
    assert detail in details(ports.cases[name])[aspect, where]


@pytest.mark.parametrize(
    ("name", "status", "message"),
    [
        ("too_wide", "absent", "argument 1: C++ takes an integer from -128 to 127, not 128"),
        ("negative", "absent", "not -1"),
        ("huge", "absent", "inputs[0][0] cannot cross"),
        ("unknown_field", "absent", "no field height; it has width, label"),
        ("too_many", "absent", "the call has 2 arguments, and C++ takes 1"),
        ("template_of_int", "absent", "needs a lambda"),
        ("trace_no_cpp_method", "absent", "calls[1], reset: C++ has nothing public of that name"),
        ("trace_no_python_method", "error", "has no attribute `missing`"),
        ("undeclared", "error", "fn::Opaque. If it is a class, list its fields"),
        ("object", "error", "inputs[1][0]['a'][1] cannot cross"),
        (
            "cycle",
            "error",
            "inputs[0][0][1]['again'] cannot cross between Python and C++: it contains itself",
        ),
        ("too_deep", "error", "nested more than 64 deep"),
        ("too_large", "error", "more than 1,000,000 items"),
        ("object_out", "error", "Python's result[0].boxes[0] cannot cross"),
        ("endless_out", "error", "more than 1,000,000 items"),
        ("never_runs", "error", "Both sides refuse every call"),
        ("net_raises", "error", "`python` raises ZeroDivisionError"),
        ("misspelt", "error", "Is it weight?"),
    ],
)
def test_what_cannot_be_checked_fails_by_name(ports, name, status, message):
    case = ports.cases[name]
    assert (case["status"], case["expected"]) == (status, False)
    assert message in case["message"]


@pytest.mark.parametrize("name", ["net_other_draws", "net_half_checked"])
def test_other_random_numbers_agree_by_their_distribution(ports, name):
    case = ports.cases[name]
    assert case["status"] == "agree" and case["hidden_fault"]["distribution"] < 0.25


def test_a_fault_ahead_of_dropout_shows_in_train_mode_too(ports):
    found = {(d["mode"], d["where"]) for d in ports.cases["held_by_the_user"]["differences"]}
    assert found == {("train", "blocks.1.norm"), ("eval", "blocks.1.norm")}
    assert "test_the_users_module_is_left_as_it_was" not in ports.output


def test_a_sweep_counts_its_differences_and_finds_a_crash(ports):
    assert "5 of 2009 calls differ" in ports.output
    assert [d["call"] for d in ports.cases["sweep"]["differences"]][:2] == [
        "sweep(-9)",
        "sweep(-7)",
    ]
    crash, tensors = ports.cases["sweep_crash"], ports.cases["sweep_of_tensors"]
    assert (crash["status"], crash["samples"], crash["differences"][0]["call"]) == (
        "crash",
        600,
        "sweep_crash(6, 0)",
    )
    assert (tensors["samples"], [d["call"] for d in tensors["differences"]]) == (
        600,
        ["ones(20500)"],
    )


def test_a_trace_stops_at_its_first_difference(ports):
    assert (
        ports.cases["trace_wrong"]["samples"],
        len(ports.cases["trace_wrong"]["differences"]),
    ) == (8, 1)


def test_the_tree_marks_the_layer_and_spares_a_fused_one(ports):
    layers = result_from(ports.cases["net_eps"]).layers
    standings = {layer.name: layer.standing for layer in layers}
    wanted = {"stem": "not_seen", "blocks.0": "agrees", "blocks.1.norm": "first", "": "differs"}
    assert wanted.items() <= standings.items()
    assert re.search(
        r"\n +blocks\.1\.norm \(LayerNorm\) +\de-0\d +<-- the first layer", ports.output
    )
    assert result_from(ports.cases["last_true"]).layers[1].standing == "other_layout"


def test_both_lines_are_quoted(ports):
    assert re.search(
        r"in Python +ports/test_ports.py:\d+ +return x \+ self.drop\(self.norm", ports.output
    )
    assert re.search(r"in C\+\+ +ports/models.h:\d+ +y = drop\(norm\(", ports.output)


def test_a_tap_shows_the_values_of_plain_loops(ports):
    assert ports.cases["tapped_2"]["status"] == "agree"
    [found] = ports.cases["tapped_3"]["differences"]
    assert found["diagnosis"]["text"].startswith("C++ adds 3 where Python adds 2.")
    assert found["diagnosis"]["proven"] and "models.h" in found["cpp_line"]


def test_a_struct_takes_its_weights_as_tensors_or_as_a_file(ports):
    assert [ports.cases[name]["status"] for name in ("struct", "struct_file")] == ["agree"] * 2
    assert "Pass it parity::weights()" in ports.cases["struct_without"]["message"]


def test_the_generated_code():
    code = (
        function_entry("pad", "port::pad", Project()).code
        + object_entry("net", "Net(2)", ["step", "__call__"]).code
    )
    assert_expected_inline(
        re.sub(r"_[0-9a-f]{12}", "", code),
        """\
// pad
PARITY_ENTRY(parity_pad) {
  return PARITY_FUNCTION(port::pad);
}
// net
PARITY_ENTRY(parity_net) {
  const auto make = [] { return Net(2); };
  if (call.constructing()) return parity::adopt(call, make);
  auto& object = parity::adopted(call, make);
  if (call.is("__call__")) return PARITY_CALL(object, operator());
  if (call.is("step")) return PARITY_CALL(object, step);
  throw parity::Fault{"no such method was compiled"};
}
""",
    )


def test_a_methods_name_is_never_code():
    with pytest.raises(CaseError, match="not the name of a method"):
        object_entry("net", "Net()", ["x); exit(1"])


def test_a_right_training_loop_agrees_over_50_steps(ports):
    assert (ports.cases["trainer_"]["status"], ports.cases["trainer_"]["samples"]) == ("agree", 51)


@pytest.mark.parametrize(
    ("fault", "where", "hint"),
    [
        ("zero_grad", "calls[1] ", "the gradient of 0.weight and 3 more"),
        ("decay", "calls[0] 0.bias", "the weight_decay of 0.bias and 1 more: Python 0, C++ 0.01"),
        ("schedule", "calls[0] ", "the lr of 0.weight and 3 more: Python 0.01, C++ 0.00983"),
        (
            "clipping",
            "calls[",
            "the gradient of 0.weight and 3 more: C++ is Python times a constant",
        ),
    ],
)
def test_a_training_loop_names_what_parts_first(ports, fault, where, hint):
    first = ports.cases[f"trainer_{fault}"]["differences"][0]
    assert first["where"].startswith(where)
    assert first["detail"].split("hint: ")[1].startswith(hint)
    assert list(map(len, first["curves"])) == [50, 50]


def test_a_gradient_names_the_first_backward_step_that_differs(ports):
    first = ports.cases["net_detached"]["differences"][0]
    assert re.search(
        r"the first backward step that differs is that of add, in blocks.1 ", first["detail"]
    )
    assert "test_ports.py" in first["python_line"] and "models.h" in first["cpp_line"]
