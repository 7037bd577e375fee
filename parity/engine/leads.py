"""Keeps the failing calls of a case, from which a cause is sought and proven."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from parity.core.model.case import Trial
from parity.core.model.observation import Outcome

if TYPE_CHECKING:
    from parity.ports.locate.changes import Change


@dataclass
class Leads:
    first_differing: Trial | None = None
    first_wrong: tuple[Trial, Outcome] | None = None  # that can run again by itself
    derived: list[Trial] = field(default_factory=list)  # that differ, and are not the case's own
    # Larger calls that fail as a shrunk one does. They are in no report.
    elsewhere: list[Trial] = field(default_factory=list)
    changes: dict[object, Change] = field(default_factory=dict)  # each once

    def add(self, trial: Trial, outcome: Outcome) -> None:
        self.first_differing = self.first_differing or trial
        for mismatch in outcome.mismatches:
            if mismatch.blame and (change := mismatch.blame.change):
                self.changes.setdefault((change.sites, change.only_in, change.text), change)
        cpp = outcome.cpp
        has_returned = cpp and cpp.error is None and outcome.python.error is None
        # An object's later calls may depend on its earlier ones.
        stands_alone = not (trial.is_trace or trial.probe or (trial.construction and outcome.index))
        if outcome.step and has_returned and stands_alone and not self.first_wrong:
            self.first_wrong = trial, outcome
