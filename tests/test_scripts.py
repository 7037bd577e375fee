"""The Python drivers tell a right object from one with a planted fault."""

from torch.optim.lr_scheduler import StepLR

from parity.scripts.schedulers import Schedule


def test_a_wrong_period_shows_though_the_rates_are_right():
    right, slow = (Schedule(StepLR, [1.0], period).rates_reached([0] * 12) for period in (2, 3))
    assert right["rates"] == slow["rates"]
    assert (right["intervals"], slow["intervals"]) == ([2, 2], [3, 3])
