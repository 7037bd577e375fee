"""Tells a faulty case from an original that refuses a call."""

from __future__ import annotations

from torch.nn import Parameter

from parity.core.model.case import Case, Step, Trial
from parity.core.model.errors import CaseError
from parity.core.model.observation import Outcome
from parity.core.values.tensors import tensors_in


def asks_for_a_gradient(step: Step) -> bool:
    """A parameter requires one by default, so passing it asks for nothing."""
    tensors = tensors_in((step.args, step.kwargs))
    return any(t.requires_grad and t.is_leaf and not isinstance(t, Parameter) for t in tensors)


def require_sound_original(case: Case, trial: Trial, outcome: Outcome) -> None:
    """Some errors of Python are the fault of the case, and no refusal that C++ could share."""
    python, step, checks = outcome.python, outcome.step, case.checks
    if python.has_typo and case.policy.is_hand_written:
        raise CaseError(f"The original raises {python.error or python.backward_error}")
    is_detached = step and case.port and not checks.gradients and asks_for_a_gradient(step)
    if is_detached and "does not require grad" in (python.error or ""):
        raise CaseError(
            f"The original raises {python.error}. In this case it gets detached copies of its "
            "inputs: call requires_grad_() in the original, and not on the inputs."
        )
    if trial.is_script and step and python.is_ill_typed and not checks.skip_ill_typed:
        raise CaseError(f"Its call of `{step.method or 'forward'}` raises {python.error}")
    if python.error is not None and checks.python_must_run:
        raise CaseError(f"Its Python side raises {python.error}")
