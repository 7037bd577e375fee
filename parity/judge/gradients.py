"""When gradients that are missing or differ say nothing against a port."""

import re
from dataclasses import replace

import torch

from parity.core.model.mismatch import Mismatch, OneSided
from parity.core.model.observation import Observation, Outcome
from parity.core.values.snapshot import Snapshot
from parity.core.values.tensors import is_inexact, leaves_in

_NEAR = 0.05  # as a share of a value
_NO_DERIVATIVE = re.compile("derivative for .* is not implemented|no autograd formula")
_EMPTY_PROMISE = (
    "C++'s result requires a gradient but gives none, so training would silently go without. Does "
    "`backward` return an undefined tensor, or does the operator lack an autograd kernel? For "
    "inference only, wrap the original in torch.no_grad()"
)


def _has_gradients(observation: Observation) -> bool:
    return any([*observation.input_grad, *observation.param_grad.values()])


def _excuse_refusal(outcome: Outcome) -> None:
    """An operator for inference may say so, as long as nobody has asked for a gradient."""
    python, cpp, step = outcome.python, outcome.cpp, outcome.step
    if not (cpp and cpp.backward_error and step) or python.raised:
        return
    is_asked = any(t.requires_grad for t in step.differentiate) or any(python.param_grad.values())
    if not python.is_differentiable or (_NO_DERIVATIVE.search(cpp.backward_error) and not is_asked):
        outcome.excuse("no_gradients", [m for m in outcome.mismatches if m.aspect == "refusal"])
        outcome.notes += ("C++ refuses a backward pass, and no input asks for one",)


def excuse_no_gradients(outcome: Outcome) -> None:
    """A port or its original need not be differentiable, unless asked.

    An input that requires a gradient asks for one, and so does a parameter of the original.
    """
    _excuse_refusal(outcome)
    python, cpp, step = outcome.python, outcome.cpp, outcome.step
    missing = [mismatch for mismatch in outcome.mismatches if mismatch.is_of_gradient]
    if not (missing and cpp and step) or _has_gradients(python) == _has_gradients(cpp):
        return
    having = python if _has_gradients(python) else cpp
    if any(having.param_grad.get(name) for name in python.param_grad):
        fact = OneSided("Python" if having is python else "C++", "gradients")
        others = [mismatch for mismatch in outcome.mismatches if not mismatch.is_of_gradient]
        outcome.mismatches = [*others, Mismatch("param_grad", "", fact)]
    elif having is python and cpp.is_differentiable:
        hinted = replace(missing[0], hints=(_EMPTY_PROMISE,))
        outcome.mismatches[outcome.mismatches.index(missing[0])] = hinted
    elif not any(tensor.requires_grad for tensor in step.differentiate):
        outcome.excuse("no_gradients", missing)
        side = "C++" if having is python else "Python"
        outcome.notes += (f"{side} computes no gradients, and no input asks for one",)


def _are_near(python: Snapshot, cpp: Snapshot) -> bool:
    if python.header != cpp.header or not is_inexact(python.dtype):
        return python == cpp
    wide = torch.promote_types(python.dtype, torch.float64)
    ours, theirs = (side.tensor().to(wide).nan_to_num() for side in (python, cpp))
    return bool((ours - theirs).norm() <= _NEAR * ours.norm())


def drop_unpaired_gradients(outcome: Outcome) -> None:
    """The cotangents go to the results as they were before `normalize`, in whatever order."""
    assert outcome.cpp
    ours, theirs = (list(leaves_in(s.raw_output, Snapshot)) for s in (outcome.python, outcome.cpp))
    if any(mismatch.is_of_gradient for mismatch in outcome.mismatches) and not (
        len(ours) == len(theirs) and all(map(_are_near, ours, theirs))
    ):
        outcome.mismatches = [m for m in outcome.mismatches if not m.is_of_gradient]
        outcome.notes += ("no gradients were compared, as the results differ before `normalize`",)
