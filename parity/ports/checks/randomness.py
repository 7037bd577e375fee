"""The checks of calls that draw random numbers, of which one seed shows only one course."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace

from parity.core.model.case import Probe, Trial
from parity.core.model.notes import Aside, Doubt, Omission
from parity.core.model.observation import Outcome
from parity.core.model.result import Waiver
from parity.engine.examination import Examination
from parity.engine.tally import Provenance
from parity.judge.distributions import smallest_factor, smallest_probability
from parity.judge.leniency import DerivedInput
from parity.ports.checks.own_calls import OwnCalls
from parity.ports.checks.prober import probe
from parity.ports.checks.sampling import MOST_SEEDS, compare_distributions, work_of

_MOST_TRIALS = 8
_MOST_OTHER_SEEDS, _ENOUGH_OTHER_SEEDS, _WORK_OF_OTHER_SEEDS = 64, 16, 1 << 22


@dataclass
class RandomCalls:
    """The first of a port's own trials in which the original has drawn, with those steps."""

    trials: list[tuple[Trial, list[Outcome]]] = field(default_factory=list)
    has_more: bool = False

    def watch(self, trial: Trial, outcomes: list[Outcome]) -> None:
        for outcome in outcomes:
            if outcome.step and (outcome.python.drew or not outcome.is_conclusive):
                self._keep(trial, outcome)

    def _keep(self, trial: Trial, outcome: Outcome) -> None:
        """The calls of a function stand alone, and those of an object build on each other."""
        # The original's own tensors must not outlive their call.
        outcome = replace(outcome, python=replace(outcome.python, original=None))
        if trial.construction and self.trials and self.trials[-1][0] is trial:
            self.trials[-1][1].append(outcome)
        elif len(self.trials) == _MOST_TRIALS:
            self.has_more = True
        elif trial.construction:
            self.trials.append((trial, [outcome]))
        else:
            alone = replace(trial.from_step(outcome.index), is_sweep=False)
            self.trials.append((alone, [replace(outcome, index=0)]))


@dataclass(frozen=True)
class Distribution:
    """Compares the distributions of the values that the sides make from other draws."""

    calls: RandomCalls
    name: Waiver = "distribution"

    def run(self, exam: Examination) -> None:
        exam.tally.evidence.are_distributions_compared = True
        if self.calls.has_more:
            exam.tally.note(Omission.LATER_DISTRIBUTIONS(count=_MOST_TRIALS))
        powers = []
        for trial, outcomes in self.calls.trials:
            compared = compare_distributions(exam, trial, outcomes, MOST_SEEDS)
            for outcome in sorted(outcomes, key=lambda outcome: outcome.index):
                if outcome.has_fault:
                    exam.tally.add_checked(trial, outcome, Provenance(self.name))
                    return
                exam.tally.note(*outcome.notes)
            if compared:
                factor = smallest_factor(compared, exam.case.checks)
                powers.append((factor, smallest_probability(compared), len(compared[0].python)))
        if not powers:
            return
        factor, probability, seeds = max(powers)
        if math.isinf(factor):
            exam.tally.note(Doubt.TOO_NOISY(seeds=seeds))
        else:
            exam.tally.evidence.could_hide("distribution", factor)
            exam.tally.note(Aside.DISTRIBUTION(seeds=seeds, factor=factor, probability=probability))


@dataclass(frozen=True)
class Seeds:
    """Makes a call that has agreed under one seed again under others, to reach a rare branch."""

    calls: RandomCalls
    own: OwnCalls
    name: Waiver = "seeds"

    def run(self, exam: Examination) -> None:
        if len(self.own.steady(exam)) < len(self.own.of_each_form(exam)):
            return
        exact = [each for each in self.calls.trials if all(o.is_conclusive for o in each[1])]
        for trial, outcomes in exact:
            last = max(outcome.index for outcome in outcomes)
            trial = replace(trial, steps=trial.steps[: last + 1])
            affordable = _WORK_OF_OTHER_SEEDS // (len(exact) * work_of(exam, trial, outcomes) + 1)
            count = max(1, min(_MOST_OTHER_SEEDS, affordable))
            if count < _ENOUGH_OTHER_SEEDS:
                exam.tally.note(Omission.FEW_SEEDS(count=count + 1))
            if self._fails(exam, trial, count):
                return

    def _fails(self, exam: Examination, trial: Trial, count: int) -> bool:
        for number in range(1, count + 1):
            reseeded = replace(trial, probe=Probe(sample=number))
            probed = probe(exam, reseeded, DerivedInput(is_new=False))
            probed.report(exam, Provenance(self.name, "another seed"))
            # Where it was only luck that they agreed, their distributions have now been compared.
            if probed.failure or not all(outcome.is_conclusive for outcome in probed.outcomes):
                return bool(probed.failure)
        return False
