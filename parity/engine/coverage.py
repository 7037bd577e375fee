"""Finds the options that no sample exercised."""

from dataclasses import replace

from parity.core.model.case import Case, Trial
from parity.core.model.observation import Outcome
from parity.core.values.snapshot import Snapshot
from parity.core.values.wire import Arguments
from parity.engine.replay import python_alone
from parity.judge.compare import compare_construction, compare_step
from parity.judge.rounding import exceeds_rounding


def _is_written_to(name: str, arguments: Arguments, outcome: Outcome) -> bool:
    """True of an option such as `out`, which changes nothing but itself."""
    tensors = zip(arguments.labels, arguments.packed, outcome.python.arguments, strict=False)
    return any(
        label == name and Snapshot.of(before.source) != after for label, before, after in tensors
    )


class OptionCoverage:
    """An option is exercised once one sample left it out, and one changed the result with it."""

    def __init__(self, case: Case) -> None:
        self._case = case
        self._never_left_out = set(case.options)
        self._never_mattered = set(case.options)

    def record(self, trial: Trial, outcomes: list[Outcome]) -> None:
        """Takes a trial that Python accepted, and that ran in C++ too."""
        steps = [step for step in (trial.construction, *trial.steps) if step is not None]
        given = {name: value for step in steps for name, value in step.named_arguments().items()}
        self._never_left_out &= given.keys()
        for name in sorted(self._never_mattered & given.keys()):
            if given[name] is not self._case.defaults[name] and self._matters(
                name, trial, outcomes
            ):
                self._never_mattered.remove(name)

    def _matters(self, name: str, trial: Trial, outcomes: list[Outcome]) -> bool:
        default, checks = self._case.defaults[name], self._case.checks
        plain = replace(
            trial,
            construction=trial.construction and trial.construction.with_argument(name, default),
            steps=tuple(step.with_argument(name, default) for step in trial.steps),
        )
        for outcome, seen in zip(outcomes, python_alone(self._case, plain, "cpu"), strict=False):
            if outcome.step is None:
                mismatches = compare_construction(outcome.python, seen, checks)
            elif not outcome.is_conclusive:
                continue
            else:
                arguments = Arguments(trial, outcome.step)
                if _is_written_to(name, arguments, outcome):
                    return True
                labels = arguments.labels
                # Arguments are paired by position, which holds only if none was taken away.
                same_arguments = len(seen.arguments) == len(labels)
                mismatches = compare_step(
                    outcome.python, seen, labels if same_arguments else (), checks
                )
            if any(
                not m.path or exceeds_rounding(outcome.python.at(m.path), seen.at(m.path), m)
                for m in mismatches
            ):
                return True
        return False

    def gaps(self) -> tuple[str, ...]:
        return (
            *(f"{name} (never left at its default)" for name in sorted(self._never_left_out)),
            *(f"{name} (never changed the result)" for name in sorted(self._never_mattered)),
        )
