"""When gradients that are missing or differ say nothing against a port."""

import re

import torch

from parity.core.model.mismatch import Mismatch, OneSided
from parity.core.model.notes import Aside, Doubt, Hint, Omission
from parity.core.model.observation import Observation, Outcome
from parity.core.values.snapshot import Snapshot
from parity.core.values.tensors import is_inexact, leaves_in

_NEAR = 0.05  # as a share of a value
_NO_DERIVATIVE = re.compile("derivative for .* is not implemented|no autograd formula")


def _has_gradients(observation: Observation) -> bool:
    return any([*observation.input_grad, *observation.param_grad.values()])


def _is_asked(outcome: Outcome) -> bool:
    """An input that requires a gradient asks for one, and so does a parameter of the original."""
    assert outcome.step
    has_trained_input = any(tensor.requires_grad for tensor in outcome.step.differentiate)
    return has_trained_input or any(outcome.python.param_grad.values())


def _of_gradients(outcome: Outcome) -> list[Mismatch]:
    return [mismatch for mismatch in outcome.mismatches if mismatch.is_of_gradient]


def _of_backward(outcome: Outcome) -> list[Mismatch]:
    return [m for m in outcome.mismatches if m.is_of_gradient or m.where == "backward"]


def _excuse_refusal(outcome: Outcome) -> None:
    """An operator for inference may say so, as long as nobody has asked for a gradient."""
    python, cpp = outcome.python, outcome.cpp
    if not (cpp and cpp.backward_error) or python.raised:
        return
    is_for_inference = _NO_DERIVATIVE.search(cpp.backward_error) and not _is_asked(outcome)
    if is_for_inference or not python.is_differentiable:
        outcome.findings.excuse("no_gradients", _of_backward(outcome))
        outcome.notes += (Aside.NO_BACKWARD(),)


def _stops_at_an_extension(outcome: Outcome) -> bool:
    """A module around a kernel keeps its parameters trainable, though it has no backward pass."""
    if not (outcome.cpp and outcome.cpp.calls_an_extension and outcome.step):
        return False
    is_asked = any(tensor.requires_grad for tensor in outcome.step.differentiate)
    lacking = OneSided("Python", "gradient")
    return not is_asked and any(mismatch.fact == lacking for mismatch in outcome.mismatches)


def excuse_no_gradients(outcome: Outcome) -> None:
    """A port or its original need not be differentiable, unless a gradient is asked for."""
    _excuse_refusal(outcome)
    python, cpp, missing = outcome.python, outcome.cpp, _of_gradients(outcome)
    if _stops_at_an_extension(outcome):
        outcome.findings.excuse("no_gradients", missing)
        outcome.notes += (Aside.NO_GRADIENTS(side="C++"),)
        return
    if not (missing and cpp) or _has_gradients(python) == _has_gradients(cpp):
        return
    having = python if _has_gradients(python) else cpp
    if any(having.param_grad.get(name) for name in python.param_grad):
        fact = OneSided("Python" if having is python else "C++", "gradients")
        outcome.findings.add(Mismatch("param_grad", "", fact))
        outcome.findings.excuse("consequence", missing)
    elif having is python and cpp.is_differentiable:
        outcome.findings.describe(missing[0], Hint.EMPTY_PROMISE())
    elif not _is_asked(outcome):
        outcome.findings.excuse("no_gradients", missing)
        outcome.notes += (Aside.NO_GRADIENTS(side="C++" if having is python else "Python"),)


def excuse_no_second_derivative(outcome: Outcome) -> None:
    """Neither side needs to have one."""
    python, cpp = outcome.python, outcome.cpp
    if not cpp or python.error is not None or cpp.error is not None:
        return
    if python.raised or not (python.is_differentiable and any(python.input_grad)):
        outcome.findings.excuse("no_gradients", _of_backward(outcome))
    elif cpp.raised or not any(cpp.input_grad):
        outcome.findings.excuse("no_gradients", _of_backward(outcome))
        outcome.notes += (Omission.SECOND_DERIVATIVE(),)
    else:  # where it is zero, one side may have rounding errors and the other nothing
        only_in_cpp = [m for m in outcome.mismatches if m.fact == OneSided("C++", "gradient")]
        outcome.findings.excuse("no_gradients", only_in_cpp)


def _are_near(python: Snapshot, cpp: Snapshot) -> bool:
    if python.header != cpp.header or not is_inexact(python.dtype):
        return python == cpp
    wide = torch.promote_types(python.dtype, torch.float64)
    ours, theirs = (side.tensor().to(wide).nan_to_num() for side in (python, cpp))
    return bool((ours - theirs).norm() <= _NEAR * ours.norm())


def excuse_unpaired_gradients(outcome: Outcome) -> None:
    """The cotangents go to the results as they were before `normalize`, in whatever order."""
    assert outcome.cpp
    if not (differing := _of_gradients(outcome)):
        return
    ours, theirs = (list(leaves_in(s.raw_output, Snapshot)) for s in (outcome.python, outcome.cpp))
    if len(ours) != len(theirs) or not all(map(_are_near, ours, theirs)):
        outcome.findings.excuse("normalized", differing)
        kind = Doubt if _is_asked(outcome) else Omission
        outcome.notes += (kind.GRADIENT_BEFORE_NORMALIZE(),)
