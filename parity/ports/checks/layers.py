"""The check of each layer by itself, where the rounding of the whole could hide a fault."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

from parity.core.model.case import Case, Trial
from parity.core.model.errors import WorkerLost, first_line
from parity.core.model.findings import Findings
from parity.core.model.notes import Doubt, Omission
from parity.core.model.observation import Outcome
from parity.core.model.result import Waiver
from parity.engine.examination import Examination
from parity.engine.tally import Provenance
from parity.ports.locate.locator import (
    MOST_CALLS,
    WIDE,
    NotRepeated,
    is_narrow,
    locate_faults,
    steps_to_record,
    survey,
)

_LONGEST_ERROR = 200


@dataclass
class LayerCheck:
    """Takes the calls that agree in 16 bits, in a declared precision, or within a wide `rtol`."""

    case: Case
    name: Waiver = "layers"
    _narrow: dict[int, tuple[Trial, dict[int, Outcome]]] = field(default_factory=dict)
    _has_more: bool = False
    _hidden_in_others: float = 0  # the calls that it does not take
    _surveyed: tuple[Trial, Outcome] | None = None

    def watch(self, trial: Trial, outcomes: list[Outcome]) -> None:
        # The faults that this check finds are its own.
        calls = {
            o.index: replace(o, findings=Findings(), notes=())
            for o in outcomes
            if self._wants(trial, o)
        }
        if 0 in calls and self._is_surveyed(trial, calls[0]):
            self._surveyed = trial, calls[0]
        steps = []
        if len(self._narrow) < MOST_CALLS and any(is_narrow(self.case, o) for o in calls.values()):
            steps = steps_to_record(self.case, trial, calls)
        self._has_more |= any(is_narrow(self.case, o) and n not in steps for n, o in calls.items())
        if steps:
            _, taken = self._narrow.setdefault(id(trial), (trial, {}))
            taken |= {n: o for n, o in calls.items() if n in steps}
        others = [o.hidden.get("value", 0) for o in outcomes if o.index not in steps]
        self._hidden_in_others = max([self._hidden_in_others, *others])

    def _wants(self, trial: Trial, outcome: Outcome) -> bool:
        is_call = outcome.step and outcome.cpp and not (trial.is_sweep or outcome.is_retried)
        return bool(is_call and (outcome.hidden or self._is_surveyed(trial, outcome)))

    def _is_surveyed(self, trial: Trial, outcome: Outcome) -> bool:
        """Whether it is an object's first call, whose `rtol` says that it has a lower precision."""
        is_first = trial.construction and not (outcome.index or trial.is_repeat or trial.altered)
        is_unequal = outcome.cpp and outcome.cpp.output != outcome.python.output
        return bool(is_first and is_unequal and (self.case.checks.rtol or 0) > WIDE)

    def run(self, exam: Examination) -> None:
        if self._has_more:
            exam.tally.note(Omission.LATER_LAYERS())
        if self._surveyed:
            trial, outcome = self._surveyed
            self._check(exam, trial, {0: outcome})
        for trial, calls in self._narrow.values():
            # What `normalize` forgives may well be a difference in some layer.
            if self.case.checks.normalize:
                exam.tally.note(Omission.LAYERS_UNTRACEABLE())
            else:
                self._check(exam, trial, calls)
        checked = [o for _, calls in self._narrow.values() for o in calls.values()]
        if hidden := [outcome.hidden.get("value", 0) for outcome in checked]:
            exam.tally.evidence.hidden["value"] = max(self._hidden_in_others, *hidden)

    def _check(self, exam: Examination, trial: Trial, calls: dict[int, Outcome]) -> None:
        exam.backend.renew(False)
        try:
            if self._surveyed:
                survey(exam.case, trial, exam.backend, calls[0])
            elif not locate_faults(exam.case, trial, exam.backend, calls):
                exam.tally.note(Omission.LAYERS_UNTRACEABLE())
        except NotRepeated:
            exam.tally.note(Omission.LAYERS_UNREPEATABLE())
        except WorkerLost as lost:
            calls[min(calls)].lost = lost
        except Exception as error:
            problem = first_line(f"{type(error).__name__}: {error}")[:_LONGEST_ERROR]
            exam.tally.note(Doubt.LAYERS_FAILED(error=problem))
        for outcome in calls.values():
            exam.tally.add_checked(trial, outcome, Provenance(self.name))
