"""What PyTorch's own checks say of an operator, given the bug's one tidy input."""

from collections.abc import Callable
from typing import Any

import torch

from .catalogue import Bug
from .forking import complaint

Operator = Callable[..., Any]


def _assert_close(bug: Bug, operator: Operator) -> None:
    ours, theirs = bug.inputs(), bug.inputs()
    actual, expected = operator(*ours), bug.reference(*theirs)
    if expected is None:  # the results are in the arguments
        actual, expected = ours, theirs
    torch.testing.assert_close(actual, expected)


def _gradcheck(bug: Bug, operator: Operator) -> None:
    arguments = [
        a.detach().double().requires_grad_(a.requires_grad)
        if isinstance(a, torch.Tensor) and a.is_floating_point()
        else a
        for a in bug.inputs()
    ]
    if any(isinstance(a, torch.Tensor) and a.requires_grad for a in arguments):
        torch.autograd.gradcheck(operator, arguments)


def _opcheck(bug: Bug, operator: Any) -> None:
    torch.library.opcheck(operator, bug.inputs())


def caught_by(bug: Bug, operator: Operator) -> dict[str, bool]:
    """Whether each check, with its default settings, fails or crashes on `operator`."""
    return {
        "assert_close": complaint(lambda: _assert_close(bug, operator)) is not None,
        "gradcheck": complaint(lambda: _gradcheck(bug, operator)) is not None,
        "opcheck": complaint(lambda: _opcheck(bug, operator)) is not None,
    }
