"""Workarounds for the optimizers and schedulers."""

from typing import Any

import torch
from torch import optim

from parity.libtorch.apis.workarounds.workaround import workaround

_GROUPS = """
    auto first = torch::ones(2, kDouble).requires_grad_(), second = torch::ones(2, kDouble).requires_grad_();
    const auto shared = optim::SGDOptions(0.1).momentum(0.5).weight_decay(0.25);"""
_STEPS = """
    for (int n = 0; n < 3; ++n) {
      optimizer.zero_grad(); (first * second).sum().backward(); optimizer.step();
    }"""
_ONE = "auto p = torch::ones(1, kDouble).requires_grad_(); optim::SGD optimizer({p}, optim::SGDOptions(1).momentum(0.5));"
_CURVE = """
    std::vector<double> rates;
    for (const double metric : {-3., -2., -1., 2., 2.25, 2.3}) {
      STEP
      rates.push_back(optimizer.param_groups()[0].options().get_lr());
    }
    return rates;"""


def _one() -> tuple[torch.Tensor, optim.SGD]:
    parameter = torch.ones(1, dtype=torch.float64, requires_grad=True)
    return parameter, optim.SGD([parameter], 1.0, momentum=0.5)


def _curve(scheduler: Any, takes_metric: bool = True) -> list[float]:
    scheduler.optimizer.step()
    rates = []
    for metric in (-3, -2, -1, 2, 2.25, 2.3):
        if takes_metric:
            scheduler.step(metric)
        else:
            scheduler.step()
        rates.append(scheduler.optimizer.param_groups[0]["lr"])
    return rates


@workaround(
    "optimizer-group-default",
    "optimizer-group-inherits-nothing",
    code="""
        torch::optim::SGD optimizer({first}, shared);
        optimizer.add_param_group({{second}});
        static_cast<torch::optim::SGDOptions&>(optimizer.param_groups()[1].options()).weight_decay(0);""",
    around=f"{_GROUPS} $code {_STEPS} return second;",
    plain="optim::SGD optimizer({first}, shared); optimizer.add_param_group({{second}, std::make_unique<optim::SGDOptions>(optim::SGDOptions(0.1).weight_decay(0))});",
)
def group_options() -> Any:
    """Add the group without options, and then set those in which it differs."""
    first, second = (torch.ones(2, dtype=torch.float64, requires_grad=True) for _ in range(2))
    groups = [{"params": [first]}, {"params": [second], "weight_decay": 0}]
    optimizer = optim.SGD(groups, 0.1, momentum=0.5, weight_decay=0.25)  # type: ignore[arg-type]
    for _ in range(3):
        optimizer.zero_grad()
        (first * second).sum().backward()
        optimizer.step()
    return second


@workaround(
    "optimizer-complex",
    code="""
        auto parameter = torch::view_as_real(initial).clone().requires_grad_();
        const auto weight = [&] { return torch::view_as_complex(parameter); };""",
    around="""
        const auto initial = torch::complex(torch::ones(1, kDouble), torch::full(1, 3., kDouble));
        $code optim::Adam optimizer({parameter}, 0.1);
        weight().abs().sum().backward(); optimizer.step(); return weight().detach();""",
    plain="auto parameter = initial.clone().requires_grad_(); const auto weight = [&] { return parameter; };",
)
def complex_parameter() -> Any:
    """Train a real tensor of pairs, and view it as complex."""
    weight = torch.tensor([1 + 3j], dtype=torch.complex128, requires_grad=True)
    weight.abs().sum().backward()
    optim.Adam([weight], 0.1).step()
    return weight.detach()


@workaround(
    "optimizer-load-keeps-state",
    code="optimizer.state().clear();",
    around=f"""
        {_ONE} std::stringstream file; torch::save(optimizer, file);
        p.sum().backward(); optimizer.step();
        $code torch::load(optimizer, file); optimizer.step(); return p;""",
)
def loading_state() -> Any:
    """Clear the state before you load."""
    parameter, optimizer = _one()
    saved = optimizer.state_dict()
    parameter.sum().backward()
    optimizer.step()
    optimizer.load_state_dict(saved)
    optimizer.step()
    return parameter


@workaround(
    "optimizer-load-dtype",
    code="""
        for (auto& [_, each] : optimizer.state()) {
          auto& state = static_cast<torch::optim::SGDParamState&>(*each);
          state.momentum_buffer(state.momentum_buffer().to(dtype));
        }""",
    around="""
        auto old = torch::ones(1, kDouble).requires_grad_(), p = torch::ones(1).requires_grad_();
        optim::SGD saved({old}, optim::SGDOptions(1).momentum(0.5)), optimizer({p}, 1);
        old.sum().backward(); saved.step(); const auto dtype = kFloat;
        std::stringstream file; torch::save(saved, file); torch::load(optimizer, file);
        $code return static_cast<optim::SGDParamState&>(*optimizer.state().begin()->second).momentum_buffer();""",
)
def dtype_of_state() -> Any:
    """Convert each tensor of the state after you load."""
    (old, saved), new = _one(), torch.ones(1, requires_grad=True)
    old.sum().backward()
    saved.step()
    (optimizer := optim.SGD([new], 1)).load_state_dict(saved.state_dict())
    return optimizer.state[new]["momentum_buffer"]


@workaround(
    "sgd-unnoticed-step",
    code="for (const auto& parameter : parameters) parameter.unsafeGetTensorImpl()->bump_version();",
    around=f"""
        {_ONE} const std::vector parameters{{p}};
        p.sum().backward(); const auto loss = (p * p).sum(); optimizer.step();
        $code
        try {{ loss.backward(); }} catch (const c10::Error&) {{ return true; }}
        return false;""",
)
def noticing() -> Any:
    """After each step, tell autograd that the parameters have changed."""
    parameter, optimizer = _one()
    parameter.sum().backward()
    loss = (parameter * parameter).sum()
    optimizer.step()
    try:
        loss.backward()
    except RuntimeError:
        return True
    return False


@workaround(
    "step-lr-late",
    code="scheduler.step();",
    around=f"{_ONE} optim::StepLR scheduler(optimizer, 2, 0.5); $code"
    + _CURVE.replace("STEP", "scheduler.step();"),
)
def first_step() -> Any:
    """Step once right after the construction, as Python's constructor does."""
    return _curve(optim.lr_scheduler.StepLR(_one()[1], 2, 0.5), takes_metric=False)


@workaround(
    "plateau-max-absolute",
    "plateau-max-start",
    code="""
        using Plateau = torch::optim::ReduceLROnPlateauScheduler;
        // With Plateau::rel, negate the threshold too.
        Plateau scheduler(optimizer, Plateau::min, factor, patience, threshold, Plateau::abs);
        const auto step = [&](double metric) { scheduler.step(-metric); };""",
    around=f"{_ONE} const float factor = 0.5; const int patience = 0; const double threshold = 0.5; $code"
    + _CURVE.replace("STEP", "step(metric);"),
    plain="using Plateau = optim::ReduceLROnPlateauScheduler; Plateau scheduler(optimizer, Plateau::max, factor, patience, threshold, Plateau::abs); const auto step = [&](double metric) { scheduler.step(metric); };",
)
def maximum() -> Any:
    """Use min mode on the negated metric."""
    return _curve(optim.lr_scheduler.ReduceLROnPlateau(_one()[1], "max", 0.5, 0, 0.5, "abs"))
