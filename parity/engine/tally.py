"""Counts the outcomes of a case, keeps the first of its differences, and sums them up."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial

from parity.core.model.case import Case, Trial
from parity.core.model.errors import CaseError
from parity.core.model.notes import Aside, Doubt, Note, Omission
from parity.core.model.observation import Outcome
from parity.core.model.result import Aspect, Cause, Difference, Layer, Result, Waiver
from parity.engine.coverage import OptionCoverage
from parity.engine.leads import Leads
from parity.engine.soundness import asks_for_a_gradient, require_sound_original
from parity.judge.evidence import Evidence
from parity.judge.excuses import excuse_consequences, excuse_ill_typed, excuse_inherited
from parity.judge.verdict import Failure, Grounds, harm_of, missing_waivers, verdict, waiver_of
from parity.report.differences import Explain, difference_of, differences_in, place_of
from parity.report.sentences import sentence
from parity.report.wording import show

_KEPT_WITH_CAUSE, _KEPT_WITHOUT = 3, 50  # differing samples in a result
_KEPT_REASONS, _SHOWN_REFUSALS = 20, 6
# A dict is one sample, and some of PyTorch's own are about an empty batch or a loss of zero.
_USUAL_IN_A_DICT = Doubt.ALL_EMPTY, Doubt.CONSTANT


@dataclass(frozen=True)
class Provenance:
    """Where a call comes from. The default is one of the case's own."""

    check: Waiver | None = None
    variation: str = ""  # how it was derived
    pasted: str = ""  # as an item for `inputs`


def _aspects_of(outcome: Outcome) -> list[Aspect]:
    """Those that it has beside the output and whether it is refused."""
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
        self.evidence = Evidence(case.checks)
        self.samples = self.differing = self.crashes = self._distinct = 0
        self._faults: Counter[Failure] = Counter()
        self._notes: dict[Note, None] = {}
        self.differences: list[Difference] = []
        self._excused: dict[tuple[Waiver | None, str], Difference] = {}
        self._kept: Counter[tuple[frozenset[Cause | None], bool]] = Counter()
        self._aspects: set[Aspect] = set()
        self._inexpressible: dict[str, None] = {}
        self.variations: Counter[str] = Counter()
        self.unsupported: dict[str, list[str]] = defaultdict(list)  # variations, by C++'s message
        self._unreached: tuple[str, ...] = ()
        self._unreached_ranges: tuple[str, ...] = ()
        self.leads = Leads()
        self.layers: tuple[Layer, ...] = ()
        self.suspects: tuple[Cause, ...] = ()

    @property
    def harms(self) -> set[str]:
        """Those of the faults that are not waived."""
        return {fault.harm for fault in self._faults if fault.check not in self._case.checks.allow}

    @property
    def has_faults(self) -> bool:
        """Waived or not."""
        return bool(self._faults)

    def has_fault_of(self, check: Waiver | None) -> bool:
        return any(fault.check == check for fault in self._faults)

    def note(self, *notes: Note) -> None:
        self._notes.update(dict.fromkeys(notes))

    def add_unreached(self, lines: tuple[str, ...], ranges: tuple[str, ...]) -> None:
        self._unreached, self._unreached_ranges = lines, ranges

    def add_inexpressible(self, reason: str) -> None:
        if not self._case.policy.may_be_large or len(self._inexpressible) < _KEPT_REASONS:
            self._inexpressible[reason] = None

    def add_trial(self, trial: Trial, outcomes: list[Outcome]) -> None:
        """Takes some of the case's own calls."""
        proving_before = self.evidence.proving
        if trial.note:
            self.note(trial.note)
        ran = [outcome for outcome in outcomes if self._add(trial, outcome)]
        calls = [outcome.step for outcome in ran if outcome.step is not None]
        # A construction that a side refuses is a sample too, where its options are under test.
        is_refused = bool(ran) and not calls and len(outcomes) == 1
        refused = int(is_refused and not self._case.policy.is_hand_written)
        self.samples += len(calls) + refused
        if not trial.is_repeat:
            self._distinct += len({id(step.cpp_values) for step in calls}) + refused
        if self.evidence.proving > proving_before and self._case.options and self._coverage:
            self._coverage.record(trial, outcomes)

    def add_checked(self, trial: Trial, outcome: Outcome, origin: Provenance) -> None:
        """Takes a call that a check has made, or one of the case's own that it has looked into."""
        if outcome.has_fault and trial.probe and origin.check not in self._case.checks.allow:
            self.leads.derived.append(trial)
            self.samples += 1
        self._add_findings(trial, outcome, origin)

    def _add(self, trial: Trial, outcome: Outcome) -> bool:
        """Returns whether the step ran on both sides."""
        python, cpp, step, case = outcome.python, outcome.cpp, outcome.step, self._case
        if outcome.is_retried:
            self._keep_excused(trial, outcome, Provenance())
            return False
        require_sound_original(case, trial, outcome)
        if trial.is_script and step and python.error and step is not trial.steps[-1]:
            self.note(Aside.SCRIPT_ENDED())
        if cpp and cpp.absent is not None:
            if case.policy.is_hand_written or not python.raised:
                is_in_a_trace = step and trial.is_trace
                place = f"{place_of(trial, outcome)}, {step.method}: " if step else ""
                self.add_inexpressible(place + cpp.absent if is_in_a_trace else cpp.absent)
            return False
        if case.checks.skip_ill_typed and python.is_ill_typed:
            excuse_ill_typed(outcome)
            self._keep_excused(trial, outcome, Provenance())
            return False
        if (
            step
            and not (case.project.libtorch or case.checks.gradients or trial.is_trace)
            and asks_for_a_gradient(step)
        ):
            self.note(Doubt.GRADIENT_WITHOUT_LIBTORCH())
        if cpp and not outcome.lost:
            self.evidence.add(trial, outcome)
            if not trial.is_sweep:
                self._aspects.update(_aspects_of(outcome))
        self._add_findings(trial, outcome, Provenance())
        return bool(cpp or outcome.lost)

    def _add_findings(self, trial: Trial, outcome: Outcome, origin: Provenance) -> None:
        self.note(*outcome.notes)
        self.layers = self.layers or outcome.layers
        if outcome.has_fault:
            self._add_fault(trial, outcome, origin)
        self._keep_excused(trial, outcome, origin)

    def _spelled(
        self, found: Iterable[Difference], trial: Trial, outcome: Outcome, origin: Provenance
    ) -> list[Difference]:
        call, cpp_call = self._case.spell(trial, outcome.step, partial(show, trial))
        return [
            replace(
                item,
                call=call,
                cpp_call=cpp_call,
                check=origin.check or "",
                variation=origin.variation,
                case=origin.pasted,
            )
            for item in found
        ]

    def _keep_excused(self, trial: Trial, outcome: Outcome, origin: Provenance) -> None:
        for mismatch, excuse in outcome.findings.excused:
            if (origin.check, excuse) not in self._excused:
                found = replace(difference_of(mismatch, place_of(trial, outcome)), excuse=excuse)
                [self._excused[origin.check, excuse]] = self._spelled(
                    [found], trial, outcome, origin
                )

    def _differences(self, trial: Trial, outcome: Outcome) -> list[Difference]:
        if trial.construction and self._case.policy.is_hand_written:
            excuse_consequences(outcome)
        found = []
        for mismatch, difference in differences_in(self._case, trial, outcome, self._explain):
            if difference.cause and difference.cause.is_inherited:
                excuse_inherited(outcome, [mismatch])
                self.note(Aside.INHERITED(cause=difference.cause.id))
            else:
                found.append(difference)
        return found

    def _add_fault(self, trial: Trial, outcome: Outcome, origin: Provenance) -> None:
        case, fault = self._case, Failure(harm_of(outcome.lost), origin.check)
        self.crashes += outcome.lost is not None
        has_enough = case.policy.may_be_large and self.differing >= _KEPT_WITHOUT
        if has_enough and not outcome.lost and fault in self._faults:
            self._faults[fault] += 1
            self.differing += 1
            return
        found = self._differences(trial, outcome)
        if outcome.has_fault:
            self._faults[fault] += 1
        if not found:
            return
        if origin.check in case.checks.allow:
            [waived] = self._spelled([replace(found[0], excuse="allow")], trial, outcome, origin)
            self._excused.setdefault((origin.check, "allow"), waived)
            return
        self.leads.add(trial, outcome)
        self.differing += outcome.step is not None or not case.policy.is_hand_written
        causes = frozenset(difference.cause for difference in found)
        # Samples that Python refuses are counted apart: they must not crowd out the others.
        group = causes, found[0].python_raises
        self._kept[group] += 1
        most = _KEPT_WITHOUT if None in causes else _KEPT_WITH_CAUSE
        if self._kept[group] <= most or (outcome.lost and case.policy.may_be_large):
            self.differences += self._spelled(found, trial, outcome, origin)

    def _refusals(self) -> list[Note]:
        """One for each of C++'s messages, whatever its numbers are."""
        alike: dict[str, tuple[str, list[str]]] = {}
        for message, texts in self.unsupported.items():
            alike.setdefault(re.sub(r"\d+|\(.*?\)", "", message), (message, []))[1].extend(texts)
        return [
            Aside.UNSUPPORTED(variations=tuple(texts), error=message)
            for message, texts in alike.values()
        ]

    def _notes_of(self, kind: type) -> list[Note]:
        return [note for note in self._notes if isinstance(note.topic, kind)]

    def _asides(self, is_survey: bool) -> Iterator[Note]:
        yield from self._notes_of(Aside)
        yield from self.evidence.asides(lists_refusals=not is_survey)
        port = self._case.port
        is_varied = port and (port.vary or (port.sized and self.variations))
        if is_varied and (self.variations or not self.harms):
            yield Aside.VARIATIONS(counts=tuple(sorted(self.variations.items())))
        yield from self._refusals()[:_SHOWN_REFUSALS]

    def _doubts(self, is_survey: bool) -> list[Note]:
        if self.has_fault_of(None):  # which has proven enough
            return [note for note in self._notes if note.topic is Doubt.STALE_LIBRARY]
        # A survey of an API means to make many calls that both sides refuse.
        if (is_survey and self.evidence.proving) or not self.samples:
            return self._notes_of(Doubt)
        return [*self.evidence.doubts(), *self._notes_of(Doubt)]

    def _grounds(self, doubts: list[Note], source: str) -> Grounds:
        case = self._case
        if source != "user":  # the tracker tells what the bundled suite has proven
            doubts = []
        elif case.checks.python_must_run:
            doubts = [doubt for doubt in doubts if doubt.topic not in _USUAL_IN_A_DICT]
        # A survey lists what C++ cannot say; in any other case, that call went unchecked.
        is_absent = bool(self._inexpressible) and not (source == "derived" and self.samples)
        if not (self._faults or is_absent):
            self._require_a_call()
        return Grounds(self._faults, doubts, case.checks.allow, is_absent)

    def _require_a_call(self) -> None:
        if not self.samples:
            raise CaseError(
                "No call ran on both sides. Give it at least one input that C++ can take."
            )
        if self._case.policy.is_hand_written and not self.evidence.returned:
            refusal = self.evidence.first_refusal
            raise CaseError(f"Both sides refuse every call, so nothing was checked: {refusal}")

    def _waived(self, grounds: Grounds) -> dict[str, int]:
        names: Counter[Waiver | None] = Counter(map(waiver_of, grounds.doubts))
        for fault, count in self._faults.items():
            names[fault.check] += count
        return {name: names[name] for name in sorted(grounds.allow) if names[name]}

    def result(self, blank: Result) -> Result:
        """Fills in `blank`, which names the case."""
        evidence, is_survey = self.evidence, blank.source == "derived"
        doubts = self._doubts(is_survey)
        grounds = self._grounds(doubts, blank.source)
        status = verdict(grounds)
        caveats = tuple(map(sentence, doubts))
        left_out = tuple(map(sentence, self._notes_of(Omission)))
        reasons = {"absent": self._inexpressible, "unproven": caveats}.get(status, ())
        aspects = self._aspects | {"output", "refusal"} if evidence.proving else self._aspects
        unreached = self._unreached if status == "agree" else ()
        if unreached:
            self.note(Aside.UNREACHED(ranges=self._unreached_ranges))
        return replace(
            blank,
            status=status,
            message="; ".join(reasons),
            samples=self.samples,
            differences=tuple(self.differences),
            distinct_samples=self._distinct,
            proving_samples=evidence.proving,
            differing_samples=self.differing,
            notes=(*caveats, *left_out, *map(sentence, self._asides(is_survey))),
            caveats=caveats,
            left_out=left_out,
            excused=tuple(self._excused.values()),
            waived=self._waived(grounds),
            waivable=tuple(missing_waivers(grounds)),
            variations=dict(sorted(self.variations.items())),
            unsupported=tuple(sentence(n).removeprefix("unsupported: ") for n in self._refusals()),
            excuses={str(name): count for name, count in sorted(evidence.excuses.items())},
            hidden_fault={kind: float(f"{share:.3g}") for kind, share in evidence.hidden.items()},
            unreached=unreached,
            layers=self.layers,
            suspects=self.suspects,
            aspects=tuple(sorted(aspects)),
            missing_options=self._case.missing_options,
            inexpressible=tuple(self._inexpressible),
            unexercised_options=self._coverage.gaps() if is_survey and self._coverage else (),
        )
