"""Stops asking for the gradients that make a call fail.

Every floating input is differentiated at first, but a class weight or a running mean cannot be.
Both sides would raise, and so agree on a call that neither has really tried.
"""

import re
from collections.abc import Collection
from dataclasses import replace

from parity.core.model.case import Case, Trial
from parity.core.model.notes import Omission
from parity.core.model.observation import Outcome
from parity.engine.replay import python_alone

_ABOUT_GRADIENTS = re.compile(r"grad|differentia|derivative|leaf", re.IGNORECASE)


def _is_disturbed(outcome: Outcome) -> bool:
    """Whether our gradients may be in the way of an original that calls `backward` itself.

    It gets arguments that are no leaves, and so have no `grad`, and its gradients add to ours.
    """
    python, cpp = outcome.python, outcome.cpp
    if not (python.calls_backward and cpp):
        return False
    # A port that calls `backward` too leaves gradients in the same way, and those are compared.
    is_alike = any(cpp.input_grad) and cpp.is_differentiable == python.is_differentiable
    return bool(outcome.mismatches) and not is_alike


def refuses_unasked_gradients(outcome: Outcome) -> bool:
    """Whether a port fails only because we, and not its user, made an input require a gradient."""
    step, python = outcome.step, outcome.python
    if not step or all(tensor.requires_grad for tensor in step.differentiate):
        return False
    if _is_disturbed(outcome):
        return True
    errors = python.error, outcome.cpp and outcome.cpp.error
    return python.backward_error is not None or any(_ABOUT_GRADIENTS.search(e) for e in errors if e)


def with_asked_gradients(case: Case, trial: Trial, outcome: Outcome, device: str) -> Trial:
    """For a function that Python refuses, it also keeps each gradient that Python gives alone."""

    def wanting(kept: Collection[int]) -> Trial:
        steps = tuple(
            replace(
                s,
                differentiate=tuple(t for t in s.differentiate if t.requires_grad or id(t) in kept),
            )
            for s in trial.steps
        )
        return replace(trial, steps=steps, note=Omission.REFUSED_GRADIENTS())

    unasked = {id(tensor) for tensor in trial.steps[0].differentiate if not tensor.requires_grad}
    if trial.construction or not outcome.python.raised or len(unasked) < 2:
        return wanting(())
    possible = {
        n for n in unasked if not any(s.raised for s in python_alone(case, wanting({n}), device))
    }
    return wanting(possible if possible < unasked else ())


def _blames_gradients(outcome: Outcome) -> bool:
    python, cpp = outcome.python, outcome.cpp
    if not (outcome.step and outcome.step.differentiate and cpp and python.raised):
        return False
    if python.error is None:
        return cpp.raised  # a backward pass that only Python refuses is a difference
    return bool(_ABOUT_GRADIENTS.search(f"{python.error} {cpp.error}"))


def with_possible_gradients(
    case: Case, trial: Trial, outcomes: list[Outcome], device: str
) -> Trial | None:
    """A trial that wants fewer gradients, or None if gradients were not the trouble."""
    refused = [outcome.step for outcome in outcomes if outcome.step and _blames_gradients(outcome)]
    if not refused:
        return None

    def wanting(tensors: Collection[int]) -> Trial:
        steps = tuple(
            replace(step, differentiate=tuple(t for t in step.differentiate if id(t) in tensors))
            if any(step is other for other in refused)
            else step
            for step in trial.steps
        )
        return replace(trial, steps=steps, note=Omission.REFUSED_GRADIENTS())

    def refusals(candidate: Trial) -> int:
        return sum(seen.raised for seen in python_alone(case, candidate, device))

    fewest = refusals(wanting(()))
    if fewest >= sum(outcome.python.raised for outcome in outcomes):
        return wanting(())
    wanted = {id(tensor) for step in refused for tensor in step.differentiate}
    possible = {tensor for tensor in wanted if refusals(wanting({tensor})) == fewest}
    return wanting(possible if possible < wanted else ())
