"""Counts the outcomes of a case, keeps the first of its differences, and sums them up."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from parity.core.model.case import Case, Trial
from parity.core.model.errors import CaseError
from parity.core.model.observation import Outcome
from parity.core.model.result import Aspect, Cause, Diagnosis, Difference, Layer, Result, Status
from parity.core.values.tensors import tensors_in
from parity.engine.coverage import OptionCoverage
from parity.judge.evidence import Evidence
from parity.ports.locate.changes import Change
from parity.report.differences import Explain, differences_in, place_of
from parity.report.wording import show

_KEPT_WITH_CAUSE, _KEPT_WITHOUT = 3, 50  # differing samples in a result
_KEPT_REASONS = 20
_VARIED_CALLS, _SHOWN_REFUSALS = 3, 6
_WORST_FIRST: tuple[Status, ...] = ("timeout", "crash", "differ")


def _aspects_of(outcome: Outcome) -> list[Aspect]:
    """Beside the output and whether it is refused."""
    seen = outcome.python
    has_state = bool(seen.parameters or seen.buffers)
    found: dict[Aspect, object] = {
        "input_grad": any(seen.input_grad),
        "param_grad": any(seen.param_grad.values()),
        "state": outcome.step and (has_state or seen.arguments or seen.written),
        "names": has_state or seen.param_grad,
        "init": has_state and not outcome.step,
    }
    return [aspect for aspect, is_there in found.items() if is_there]


class Tally:
    def __init__(self, case: Case, explain: Explain, device: str) -> None:
        self._case, self._explain = case, explain
        # It is a matter of the samples, and a default in the place of an option might assert.
        self._coverage = OptionCoverage(case) if device == "cpu" else None
        self.evidence = Evidence()
        self.samples = self.differing = self.crashes = self._distinct = 0
        self.differences: list[Difference] = []
        self.statuses: set[Status] = set()
        self.notes: dict[str, None] = {}
        self.changes: dict[object, Change] = {}  # each once
        self.first_differing: Trial | None = None
        self.agreeing: list[
            tuple[Trial, Outcome]
        ] = []  # of a port: a few calls, each of its own form
        self.first_wrong: tuple[Trial, Outcome] | None = None  # that can run again by itself
        self.derived: list[Trial] = []  # that differ, and are not among the case's own
        self.weight_bytes = 0
        self.variations: Counter[str] = Counter()
        self.unsupported: dict[str, list[str]] = {}  # the variations, by C++'s message
        self._forms: set[object] = set()
        self.caveats: dict[str, None] = {}
        self._layers: tuple[Layer, ...] = ()
        self._kept: Counter[tuple[frozenset[Cause | None], bool]] = Counter()
        self._aspects: set[Aspect] = set()
        self._inexpressible: dict[str, None] = {}

    def add_inexpressible(self, reason: str) -> None:
        if not self._case.port or len(self._inexpressible) < _KEPT_REASONS:
            self._inexpressible[reason] = None

    def add_trial(self, trial: Trial, outcomes: list[Outcome]) -> None:
        proving_before = self.evidence.proving
        if trial.note:
            self.notes[trial.note] = None
        ran = [outcome for outcome in outcomes if self._add(trial, outcome)]
        calls = [outcome.step for outcome in ran if outcome.step is not None]
        # A construction that a side refuses is a sample too.
        refused = bool(ran) and not calls and len(outcomes) == 1 and not self._case.port
        self.samples += len(calls) + refused
        if not trial.is_repeat:
            self._distinct += len({id(step.cpp_values) for step in calls}) + refused
        if self.evidence.proving > proving_before and self._case.options and self._coverage:
            self._coverage.record(trial, outcomes)

    def _add(self, trial: Trial, outcome: Outcome) -> bool:
        """Whether the step ran on both sides."""
        python, cpp, step, checks = outcome.python, outcome.cpp, outcome.step, self._case.checks
        if trial.is_script and step and python.error:
            if python.is_ill_typed and not checks.skip_ill_typed:
                raise CaseError(f"Its call of `{step.method or 'forward'}` raises {python.error}")
            if step is not trial.steps[-1]:
                self.notes["a script ended early, at a call that Python refuses"] = None
        if cpp and cpp.absent is not None:
            if self._case.port or not python.raised:
                place = (
                    f"{place_of(trial, outcome)}, {step.method}: "
                    if step and trial.is_trace
                    else ""
                )
                self.add_inexpressible(place + cpp.absent)
            return False
        if checks.skip_ill_typed and python.is_ill_typed:
            return False
        if python.error is not None and checks.python_must_run:
            raise CaseError(f"Its Python side raises {python.error}")
        self.notes.update(dict.fromkeys(outcome.notes))
        self.caveats.update(dict.fromkeys(outcome.caveats))
        self._layers = self._layers or outcome.layers
        if outcome.lost:
            self.crashes += 1
            self.statuses.add("timeout" if outcome.lost.timed_out else "crash")
        elif not cpp:
            return False
        else:
            self.evidence.add(trial, outcome)
            self._aspects.update(() if trial.is_sweep else _aspects_of(outcome))
        if outcome.lost or outcome.mismatches:
            self._add_differences(trial, outcome)
        if self._case.port and not trial.is_trace:
            self._keep(trial, outcome)
        return True

    def _keep(self, trial: Trial, outcome: Outcome) -> None:
        """For the calls that are derived from it."""
        self.weight_bytes = max(self.weight_bytes, outcome.weight_bytes)
        step, cpp = outcome.step, outcome.cpp
        if not (step and cpp and cpp.error is None and outcome.python.error is None):
            return
        # An object's later calls may depend on its earlier ones.
        stands_alone = not (trial.construction and outcome.index)
        if outcome.mismatches:
            self.first_wrong = self.first_wrong or ((trial, outcome) if stands_alone else None)
        elif len(self.agreeing) < _VARIED_CALLS and (stands_alone or self.agreeing):
            form = step.mode, *((t.dim(), t.dtype) for t in tensors_in((step.args, step.kwargs)))
            if form not in self._forms and outcome.is_conclusive:
                self._forms.add(form)
                self.agreeing.append((trial, outcome))

    def add_derived(self, trial: Trial, outcome: Outcome, variation: str, pasted: str = "") -> None:
        """A call that is not among the user's own, and that differs."""
        start = len(self.differences)
        self.derived.append(trial)
        self.add_trial(replace(trial, is_repeat=True), [outcome])
        self.differences[start:] = [
            replace(item, variation=variation, case=pasted) for item in self.differences[start:]
        ]

    def _variation_notes(self) -> Iterator[str]:
        if self._case.port and self._case.port.vary and (self.variations or not self.statuses):
            counts = ", ".join(f"{n} {what}" for what, n in sorted(self.variations.items()))
            yield f"variations: {counts or 'none'}"
            yield from (f"unsupported: {text}" for text in self._unsupported()[:_SHOWN_REFUSALS])

    def _unsupported(self) -> tuple[str, ...]:
        alike: dict[str, tuple[str, list[str]]] = {}
        for message, texts in self.unsupported.items():
            alike.setdefault(re.sub(r"\d+|\(.*?\)", "", message), (message, []))[1].extend(texts)
        return tuple(
            f"{texts[0]}{f' and {len(texts) - 1} more' * (len(texts) > 1)}: {message}"
            for message, texts in alike.values()
        )

    def _add_differences(self, trial: Trial, outcome: Outcome) -> None:
        case = self._case
        if case.port and self.differing >= _KEPT_WITHOUT and not outcome.lost:
            self.differing += 1
            return
        found = []
        self.first_differing = self.first_differing or trial
        for mismatch, difference in differences_in(case, trial, outcome, self._explain):
            if mismatch.blame and (change := mismatch.blame.change):
                self.changes.setdefault((change.sites, change.only_in, change.text), change)
            if difference.cause and difference.cause.is_inherited:
                self.notes[f"see torch::nn::Module: {difference.cause.id}"] = None
            else:
                found.append(difference)
        if not found:
            return
        self.statuses.add("differ")
        self.differing += outcome.step is not None or not case.port
        causes = frozenset(difference.cause for difference in found)
        # Samples that Python refuses are counted apart: they must not crowd out the others.
        group = causes, found[0].python_raises
        self._kept[group] += 1
        most = _KEPT_WITHOUT if None in causes else _KEPT_WITH_CAUSE
        if (outcome.lost and case.port) or self._kept[group] <= most:
            call, cpp_call = case.spell(trial, outcome.step, partial(show, trial))
            self.differences += [replace(item, call=call, cpp_call=cpp_call) for item in found]

    def mark_as_proven(self, calls: int) -> None:
        """With its `changes`, that many calls agree."""
        texts = {change.text for change in self.changes.values()}
        which = "that change" if len(texts) == 1 else f"these {len(texts)} changes"
        count = "the call agrees" if calls == 1 else f"all {calls} calls agree"
        self.differences = [
            replace(item, diagnosis=Diagnosis(f"{known.text} With {which}, {count}.", True))
            if (known := item.diagnosis) and known.text in texts
            else item
            for item in self.differences
            if item.diagnosis or not item.python_line  # the others follow from these
        ]

    def _status(self, is_survey: bool) -> tuple[Status, str]:
        if worst := next((status for status in _WORST_FIRST if status in self.statuses), None):
            return worst, ""
        # A survey of an API lists what C++ cannot say; in any other case, that call went unchecked.
        if self._inexpressible and not (is_survey and self.samples):
            return "absent", "; ".join(self._inexpressible)
        if not self.samples:
            raise CaseError(
                "No call ran on both sides. Give it at least one input that C++ can take."
            )
        if self._case.port and (unproven := self.evidence.excuses["random_draws"]):
            return "skipped", (
                f"in {unproven} of {self.samples} calls the two sides drew other random numbers, "
                "so nothing was proven there; no call is known to differ"
            )
        if self._case.port and not self.evidence.returned:
            refusal = self.evidence.first_refusal
            raise CaseError(f"Both sides refuse every call, so nothing was checked: {refusal}")
        return "agree", ""

    def result(self, blank: Result) -> Result:
        """Fills in `blank`, which names the case."""
        evidence, is_survey = self.evidence, blank.source == "derived"
        status, message = self._status(is_survey)
        # A survey means to make many calls that both sides refuse.
        doubts = (
            evidence.caveats() if status == "agree" and not (is_survey and evidence.proving) else ()
        )
        caveats = (*doubts, *self.caveats)
        return replace(
            blank,
            status=status,
            message=message,
            samples=self.samples,
            differences=tuple(self.differences),
            distinct_samples=self._distinct,
            proving_samples=evidence.proving,
            differing_samples=self.differing,
            notes=(
                *caveats,
                *self.notes,
                *evidence.notes(self._case.checks, not is_survey),
                *self._variation_notes(),
            ),
            variations=dict(sorted(self.variations.items())),
            unsupported=self._unsupported(),
            caveats=caveats,
            excuses={str(name): count for name, count in sorted(evidence.excuses.items())},
            hidden_fault={kind: float(f"{share:.3g}") for kind, share in evidence.hidden.items()},
            layers=self._layers,
            aspects=tuple(
                sorted({*self._aspects, *("output", "refusal") * bool(evidence.proving)})
            ),
            missing_options=self._case.missing_options,
            inexpressible=tuple(self._inexpressible),
            unexercised_options=self._coverage.gaps() if is_survey and self._coverage else (),
        )
