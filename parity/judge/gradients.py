"""The excuse `no_gradients`: a port or its original need not be differentiable, unless asked."""

from parity.model.mismatch import Mismatch, OneSided
from parity.model.observation import Observation, Outcome


def _has_gradients(observation: Observation) -> bool:
    return any([*observation.input_grad, *observation.param_grad.values()])


def excuse_no_gradients(outcome: Outcome) -> None:
    """An input that requires a gradient asks for one, and so does a parameter of the original."""
    python, cpp, step = outcome.python, outcome.cpp, outcome.step
    missing = [mismatch for mismatch in outcome.mismatches if mismatch.is_of_gradient]
    if not (missing and cpp and step) or _has_gradients(python) == _has_gradients(cpp):
        return
    having = python if _has_gradients(python) else cpp
    if any(having.param_grad.get(name) for name in python.param_grad):
        fact = OneSided("Python" if having is python else "C++", "gradients")
        others = [mismatch for mismatch in outcome.mismatches if not mismatch.is_of_gradient]
        outcome.mismatches = [*others, Mismatch("param_grad", "", fact)]
    elif not any(tensor.requires_grad for tensor in step.differentiate):
        outcome.excuse("no_gradients", missing)
        side = "C++" if having is python else "Python"
        outcome.notes += (f"{side} computes no gradients, and no input asks for one",)
