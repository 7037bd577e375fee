"""The Python drivers tell a right object from one with a planted fault."""

import torch
from torch.optim import SGD
from torch.optim.lr_scheduler import StepLR

from parity.apis.optim.optimizers import Training
from parity.apis.optim.schedulers import Schedule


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
