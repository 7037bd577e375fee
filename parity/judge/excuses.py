"""The excuses that rest on the course of a run, and not on a value."""

from collections.abc import Iterable

from parity.core.model.mismatch import Mismatch
from parity.core.model.observation import Outcome


def excuse_consequences(outcome: Outcome) -> None:
    """A wrong output makes every gradient wrong. No other excuse may follow this one."""
    if any(mismatch.aspect == "output" for mismatch in outcome.mismatches):
        outcome.findings.excuse("consequence", [m for m in outcome.mismatches if m.is_of_gradient])


def excuse_retried(outcome: Outcome) -> None:
    """The step runs again, without the gradients that we asked for and that a side refuses."""
    outcome.is_retried = True
    outcome.findings.excuse("retried", outcome.mismatches)


def excuse_late_refusal(built: Outcome) -> None:
    """One side has refused in the constructor, and the other does not get past its first call."""
    built.findings.excuse("late_refusal", built.mismatches)


def excuse_ill_typed(outcome: Outcome) -> None:
    """A generated call that Python refuses for its types has no twin: C++ would not compile."""
    if outcome.python.is_ill_typed:
        outcome.findings.excuse("ill_typed", outcome.mismatches)


def excuse_inherited(outcome: Outcome, mismatches: Iterable[Mismatch]) -> None:
    """A known difference of torch::nn::Module counts against that class alone."""
    outcome.findings.excuse("inherited", mismatches)


def excuse_stateful_original(outcome: Outcome) -> None:
    """The original gives other results on equal calls, and it has run more often than its port."""
    outcome.findings.excuse("stateful_original", outcome.mismatches)
