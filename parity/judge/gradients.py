"""A port need not be differentiable, and its original need not be."""

from parity.judge.compare import Mismatch
from parity.model.case import Step
from parity.model.observation import Observation

_GRADIENTS = ("input_grad", "param_grad")


def _has_gradients(observation: Observation) -> bool:
    return any([*observation.input_grad, *observation.param_grad.values()])


def where_both_differentiate(
    step: Step, python: Observation, cpp: Observation, mismatches: list[Mismatch]
) -> tuple[list[Mismatch], str]:
    """The mismatches that count if a side computes no gradient at all, and a note."""
    others = [mismatch for mismatch in mismatches if mismatch.aspect not in _GRADIENTS]
    if len(others) == len(mismatches) or (_has_gradients(python) and _has_gradients(cpp)):
        return mismatches, ""
    if not _has_gradients(python):
        return others, "Python computes no gradients, so none were compared"
    if any(python.param_grad.values()):
        detail = (
            "C++ computes no gradients: is there a NoGradGuard or a detach? If the port is for "
            "inference only, call requires_grad_(False) on the Python module"
        )
        return [*others, Mismatch("param_grad", "", detail)], ""
    if any(tensor.requires_grad for tensor in step.differentiate):
        return mismatches, ""
    return others, "C++ computes no gradients, and no input asks for one, so none were compared"
