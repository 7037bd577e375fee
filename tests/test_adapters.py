"""Headers become adapters, and Python calls become their values."""

import shutil
from functools import partial

import pytest
import torch
import torch.nn.functional as F
from expecttest import assert_expected_inline
from torch import nn

from parity.core.model.calls import call
from parity.core.model.case import Checks, Inexpressible
from parity.core.model.errors import AbsentInCpp, CaseError
from parity.core.model.observation import Outcome
from parity.core.system.toolchain import Toolchain
from parity.core.values.seeding import isolated
from parity.engine.coverage import OptionCoverage
from parity.engine.replay import python_alone
from parity.libtorch.apis.nn.adapter import user_case
from parity.libtorch.codegen.adapters import adapter_entry
from parity.libtorch.surface.headers import Frontend

x = torch.linspace(-1, 1, 16).view(1, 2, 2, 4)

NEW_HEADER = """
#pragma once
namespace torch::nn {
struct TORCH_API WarpOptions {
  typedef std::variant<enumtype::kSum, enumtype::kMean> reduction_t;
  WarpOptions(int64_t size);  /// "a comment"
  TORCH_ARG(int64_t, size);
  TORCH_ARG(reduction_t, reduction) = torch::kMean;
};
class TORCH_API WarpImpl : public Cloneable<WarpImpl> {
 public:
  Tensor forward(const Tensor& input, double gain = 2.0);
  FORWARD_HAS_DEFAULT_ARGS({1, AnyValue(2.0)})
};
TORCH_MODULE(Warp);
}
"""


def frontend_with(folder, text):
    header = folder / "torch/nn/modules/warp.h"
    header.parent.mkdir(parents=True)
    header.write_text(text)
    return Frontend(folder)


def test_a_new_module_gets_an_adapter_from_its_header(tmp_path):
    frontend = frontend_with(tmp_path, NEW_HEADER)
    assert_expected_inline(
        adapter_entry(frontend.api("Warp", True)).code,
        """\
// torch::nn::Warp
PARITY_ENTRY(parity_torch_nn_Warp_e54fb7aec601) {
  if (call.constructing()) {
    using Options = torch::nn::WarpOptions;
    auto options = Options(PARITY_OPTION(size));
    call.set("reduction", options.reduction());
    return parity::keep(call, new torch::nn::WarpImpl(options));
  }
  auto& module = parity::kept<torch::nn::WarpImpl>(call);
  using namespace torch;
  if (call.is("set_options")) {
    call.set("reduction", module.options.reduction());
    return parity::Value();
  }
  if (!call.is("")) return parity::module_method(call);
  return parity::to_value(module.forward(call.tensor("input"), call.get<double>("gain", 2.0)));
}
""",
    )
    with pytest.raises(AbsentInCpp):
        frontend.api("Weft", True)


def test_a_functionals_adapter(tmp_path):
    installed = Toolchain.from_environment().frontend_include
    for name in ("options", "functional"):
        (tmp_path / "torch/nn" / name).mkdir(parents=True)
        shutil.copy(installed / "torch/nn" / name / "pooling.h", tmp_path / "torch/nn" / name)
    assert_expected_inline(
        adapter_entry(Frontend(tmp_path).api("max_pool1d", False)).code,
        """\
// F::max_pool1d
PARITY_ENTRY(parity_F_max_pool1d_8c4c419f5c5a) {
  using namespace torch;
  using Options = F::MaxPool1dFuncOptions;
  auto options = Options(PARITY_OPTION(kernel_size));
  call.set("stride", options.stride());
  call.set("padding", options.padding());
  call.set("dilation", options.dilation());
  call.set("ceil_mode", options.ceil_mode());
  if (call.is("with_indices")) return parity::to_value(F::max_pool1d_with_indices(call.tensor("input"), options));
  if (!call.is("")) parity::unknown_method();
  return parity::to_value(F::max_pool1d(call.tensor("input"), options));
}
""",
    )


def test_an_unreadable_header_is_our_error_and_not_an_absent_api(tmp_path):
    with pytest.raises(CaseError, match="cannot be read"):
        frontend_with(tmp_path, "class WarpImpl : ) {").api("Warp", True)


def trial_of(python, given, modes=None):
    [trial] = user_case(python, [given], modes, Checks(), 0).trials()
    return trial


@pytest.mark.parametrize(
    ("python", "options"),
    [
        (F.leaky_relu, {}),
        (partial(F.hardshrink, lambd=0.1), {"lambda": 0.1}),
        (partial(F.avg_pool2d, kernel_size=2, stride=None), {"kernel_size": 2}),
        (partial(F.avg_pool2d, kernel_size=2, stride=[]), {"kernel_size": 2}),
        (partial(F.interpolate, size=3), {"size": [3, 3]}),
    ],
)
def test_only_the_given_options_are_sent_in_cpps_spelling(python, options):
    values = dict(trial_of(python, call(x)).steps[0].cpp_values)
    assert values.pop("input") is x and values == options


def test_arguments_pair_by_place_where_names_differ():
    trial = trial_of(nn.CosineSimilarity, call(x, x2=x), ["eval"])
    assert list(trial.steps[0].cpp_values) == ["input1", "input2"]


def test_a_missing_option_matters_only_away_from_its_default():
    attention = partial(nn.MultiheadAttention, 4, 2)
    assert trial_of(partial(attention, batch_first=False), call(x, x, x), ["eval"]).steps
    absent = trial_of(partial(attention, batch_first=True), call(x, x, x), ["eval"])
    assert absent == Inexpressible("batch_first: C++ has no such option")


def test_a_lambda_has_no_adapter():
    with pytest.raises(CaseError, match="partial"):
        trial_of(lambda x: x, call(x))


def test_an_option_that_changes_nothing_is_named():
    calls = [call(x.abs(), negative_slope=0.5), call(x, inplace=True)]
    case = user_case(partial(F.leaky_relu), calls, None, Checks(), 0)
    coverage = OptionCoverage(case)
    with isolated(0, torch.float32):
        for trial in case.trials():
            [seen] = python_alone(case, trial, "cpu")
            coverage.record(trial, [Outcome(trial.steps[0], seen, seen)])
    assert coverage.gaps() == ("negative_slope (never changed the result)",)


def test_one_scale_for_inputs_of_two_ranks_cannot_be_said():
    case = user_case(
        partial(nn.Upsample, scale_factor=2), [call(x), call(x[0])], ["eval"], Checks(), 0
    )
    [trial] = case.trials()
    assert "one module serves one rank" in trial.reason
