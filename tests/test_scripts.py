"""The drivers of scripts, and the definitions that they are made from."""

import inspect
from contextlib import suppress

import pytest
import torch
from torch.optim import SGD
from torch.optim.lr_scheduler import StepLR

from parity.core.model.errors import AbsentInCpp
from parity.libtorch.apis.catalogue import catalogue
from parity.libtorch.apis.optim.optimizer_calls import Training
from parity.libtorch.apis.optim.schedulers import Schedule
from parity.libtorch.apis.scripted import Scripted


def test_a_wrong_period_shows_though_the_rates_are_right():
    right, slow = (Schedule(StepLR, [1.0], period).rates_reached([0] * 12) for period in (2, 3))
    assert right["rates"] == slow["rates"]
    assert (right["intervals"], slow["intervals"]) == ([2, 2], [3, 3])


def test_a_reload_leaves_the_saved_checkpoint_alone():
    training = Training(SGD, ["lr"], [torch.ones(1)], lr=0.5)
    training.save()
    training.set_lr(0.1)
    training.reload()
    training.load()
    assert training.options() == [{"lr": 0.5}]


def test_both_halves_of_a_call_have_its_name_and_parameters():
    checked = 0
    for make in catalogue().values():
        with suppress(AbsentInCpp):
            api = make()
            for name, method in api.methods.items() if isinstance(api, Scripted) else ():
                cpp = api.definitions.cpp(name)
                assert cpp.name == name
                # A loader's file is what `for_cpp` makes.
                assert (
                    cpp.parameters.keys() - {"file"} <= inspect.signature(method).parameters.keys()
                )
                checked += 1
    assert checked > 100


@pytest.mark.long
def test_cpp_refuses_a_method_that_it_does_not_know(runner, checks):
    cases = runner.run(runner.root / "unknown_methods").cases
    assert len(cases) == 8
    for name, case in cases.items():
        assert (case["status"], "no such method" in case["message"]) == ("error", True), name
