"""Dicts become cases, or errors that name the cause and the remedy."""

import pytest
import torch
import torch.nn.functional as F
from expecttest import assert_expected_inline

import parity
from parity.codegen.unit import render_unit
from parity.errors import CaseError

RELU = {"fullname": "a", "constructor": parity.wrap_functional(F.relu), "input_size": (2,)}
CALL = {"cpp_function_call": "F::relu(i0)"}
LINEAR = {"module_name": "Linear", "constructor_args": (2, 3), "input_size": (2,)}


def declare(params, **keywords):
    suite = parity.Suite()
    suite.add(params, **keywords)
    [declared] = suite
    return declared


@pytest.mark.parametrize(
    ("options", "function"),
    [
        ("ELU", "elu"),
        ("MSELoss", "mse_loss"),
        ("Conv1d", "conv1d"),
        ("LPPool2d", "lp_pool2d"),
        ("ReLU6", "relu6"),
        ("LogSoftmax", "log_softmax"),
        ("MultiheadAttentionForward", "multi_head_attention_forward"),
    ],
)
def test_options_name_their_function(options, function):
    assert (
        declare(RELU | {"cpp_options_args": f"F::{options}FuncOptions()"}).api == f"F::{function}"
    )


def test_names_and_flags_mean_what_they_mean_upstream():
    declared = declare(
        LINEAR | {"desc": "tiny", "test_cuda": False, "has_parity": False, "cudnn": 1}
    )
    assert (declared.name, declared.api) == ("test_torch_nn_Linear_tiny", "torch::nn::Linear")
    assert declared.cpu_only and declared.xfail
    suite = parity.Suite()
    suite.add(LINEAR | {"test_cpp_api_parity": False})
    assert not list(suite)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        (RELU, "neither .* Give exactly one"),
        (RELU | CALL | {"cpp_options_args": "F::ReLUFuncOptions()"}, "both .* Give exactly one"),
        (RELU | {"cpp_function_call": "F::rellu(i0)"}, "no function `rellu`.*Did you mean `relu`"),
        (RELU | {"cpp_options_args": "F::NoSuchFuncOptions()"}, "no function `no_such`"),
        (RELU | CALL | {"cpp_var_maps": {}}, "Did you mean `cpp_var_map`"),
        (RELU | CALL | {"cpp_var_map": {"a b": torch.ones(1)}}, "cannot use the name 'a b'"),
        (RELU | CALL | {"cpp_var_map": {"i": "input"}}, r"'_get_input\(\)'"),
        (LINEAR | CALL, "is for functionals"),
        (LINEAR | {"module_name": "Liner"}, "Did you mean `Linear`"),
        ({"module_name": "ReLU"}, "no input"),
        ({"input_size": (1,)}, "does not name a module"),
    ],
)
def test_a_faulty_dict_fails_only_when_loaded(params, message):
    declared = declare(params)
    with pytest.raises(CaseError, match=message):
        declared.load()


@pytest.mark.parametrize("tolerance", [-1, float("nan"), float("inf"), "1e-3"])
def test_a_senseless_tolerance_is_refused(tolerance):
    with pytest.raises(CaseError, match="`atol` must be"):
        declare(LINEAR, atol=tolerance).load()


def test_inputs_are_drawn_once_in_the_dicts_dtype_and_alike_on_every_load():
    declared = declare(
        RELU | CALL | {"default_dtype": torch.double, "cpp_var_map": {"i": "_get_input()"}}
    )
    first, second = (declared.load().trials()[0].steps[0] for _ in range(2))
    assert first.cpp_values["i"] is first.cpp_values["i0"] is first.args[0]
    assert first.args[0].dtype == torch.double and first.args[0].equal(second.args[0])
    assert torch.get_default_dtype() == torch.float32


def test_the_generated_source():
    loss = {
        "fullname": "sum */\n#error \\",
        "constructor": parity.wrap_functional(F.mse_loss),
        "cpp_options_args": "F::MSELossFuncOptions()\n            .reduction(torch::kSum)",
        "input_size": (2,),
        "target_size": (2,),
    }
    criterion = {
        "module_name": "BCELoss",
        "cpp_constructor_args": "torch::nn::BCELossOptions().weight(w)",
        "cpp_var_map": {"w": torch.ones(2)},
        "input_size": (2,),
        "target_fn": lambda: torch.ones(2),
    }
    cases = [declare(params).load() for params in (loss, criterion)]
    assert_expected_inline(
        render_unit(cases[0].project, [case.entry for case in cases]).text, """"""
    )
