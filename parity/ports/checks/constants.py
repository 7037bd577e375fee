"""The check of a module's constant buffers, which copying the weights would hide."""

from __future__ import annotations

from dataclasses import dataclass, field

from parity.core.model.case import Trial
from parity.core.model.observation import Outcome
from parity.core.model.result import Waiver
from parity.engine.examination import Examination
from parity.engine.tally import Provenance
from parity.ports.checks.prober import with_findings


@dataclass
class Constants:
    """Reports the buffers that C++ builds with other values than those that were copied in."""

    name: Waiver = "constants"
    _constructions: list[tuple[Trial, Outcome]] = field(default_factory=list)

    def watch(self, trial: Trial, outcomes: list[Outcome]) -> None:
        self._constructions += [(trial, outcome) for outcome in outcomes if outcome.replaced]

    def run(self, exam: Examination) -> None:
        for trial, built in self._constructions:
            exam.tally.add_checked(
                trial, with_findings(built, list(built.replaced)), Provenance(self.name)
            )
