"""Runs one job of a search: it draws samples of one API, and shrinks those that differ."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from random import Random

from parity.core.model.calls import Sample
from parity.core.model.case import Checks, Trial
from parity.core.model.errors import WorkerLost
from parity.core.model.result import Difference
from parity.core.system.spare import Spare
from parity.core.values.seeding import seed_of
from parity.engine.executor import run_trials
from parity.engine.sides.cpp import backend_on
from parity.engine.sides.worker import Worker
from parity.engine.tally import Tally
from parity.libtorch.apis.checkable import BadSignature, Checkable
from parity.libtorch.apis.nn.adapter import Adapter
from parity.libtorch.apis.scripted import Scripted
from parity.libtorch.apis.survey import as_drawn
from parity.libtorch.explore.edits import calls_of, fingerprint
from parity.libtorch.explore.mutations import Draw, Mutator
from parity.libtorch.explore.paste import case_text, sample_in
from parity.libtorch.explore.shrinking import shrunk
from parity.report.differences import Explain

_WAVES, _SECONDS_A_WAVE, _TRIES_A_DRAW = 4, 20, 4
_SHRINKS_OF_A_SYMPTOM = 2  # in one job


@dataclass(frozen=True)
class Rig:
    """Holds the processes on which one fork runs its jobs."""

    spare: Spare
    worker: Worker


@dataclass(frozen=True)
class SearchJob:
    label: str
    seed: int
    draws: int


@dataclass(frozen=True)
class Counterexample:
    label: str
    cause: tuple[str, ...]  # as far as it can be told; those with an equal one are grouped
    differences: tuple[Difference, ...]


@dataclass
class JobResult:
    draws: int = 0
    valid: int = 0
    samples: int = 0
    proving: int = 0
    differing: int = 0
    counterexamples: list[Counterexample] = field(default_factory=list)
    known: dict[str, Difference] = field(default_factory=dict)  # the first of each cause
    notes: Counter[str] = field(default_factory=Counter)
    error: str = ""


@dataclass
class _SampleResult:
    tally: Tally
    is_valid: bool = False

    @property
    def new(self) -> list[Difference]:
        """Lists the differences without a known cause.

        A draw for which Python has no memory says nothing of libtorch, and is left out.
        """
        unknown = (item for item in self.tally.differences if not item.cause)
        return [item for item in unknown if not (item.is_fatal and item.side == "Python")]


def _family(label: str) -> str:
    return re.sub(r"\dd|_with_indices|_", "", label.rpartition("::")[2].lower())


class Fuzzer:
    """Serves the jobs of one API in one process."""

    def __init__(self, api: Checkable, explain: Explain) -> None:
        self.api = api
        self._explain = explain
        self._mutator = Mutator(api) if isinstance(api, Adapter) else None
        case = api.case(list, Checks(skip_ill_typed=True))
        self.case = replace(case, options=())
        # Its share of the draws: more options, more ways to differ.
        self.weight = 2 + min(len(case.options), 10) if self._mutator else 6
        self._settled: set[str] = set()  # symptoms whose message tells their cause

    def _drawn(
        self, seed: int, count: int, valid: Sequence[Draw], valid_share: float, seen: set[str]
    ) -> list[Draw]:
        """Draws samples that are not among those `seen`, and so fewer if the API has few."""
        draws: list[Draw] = []
        choose = Random(seed).choice
        for _ in range(_TRIES_A_DRAW * count):
            if self._mutator:
                drawn = self._mutator.draw(choose, valid, valid_share)
            else:
                assert isinstance(self.api, Scripted)
                drawn = Draw(self.api.draw(choose))
            if (key := fingerprint(drawn.sample)) not in seen:
                seen.add(key)
                draws.append(drawn)
            if len(draws) == count:
                break
        return draws

    def _judged(self, rig: Rig, samples: Sequence[Sample], first_seed: int) -> list[_SampleResult]:
        verdicts = [
            _SampleResult(Tally(self.case, self._explain, rig.worker.device)) for _ in samples
        ]

        def trials() -> Iterator[Trial]:
            for seed, sample in enumerate(samples, start=first_seed):
                with suppress(BadSignature):
                    if isinstance(trial := as_drawn(self.api, sample, seed), Trial):
                        yield trial

        rig.worker.allow(_SECONDS_A_WAVE)
        with suppress(WorkerLost):  # a timeout, which its own verdict holds
            for trial, outcomes in run_trials(
                self.case, trials(), backend_on(rig.worker, rig.spare)
            ):
                verdict = verdicts[trial.seed - first_seed]
                verdict.tally.add_trial(trial, outcomes)
                is_accepted = all(outcome.python.error is None for outcome in outcomes)
                verdict.is_valid = is_accepted and bool(verdict.tally.samples)
        rig.worker.take_output()
        return verdicts

    def _showing(self, rig: Rig, sample: Sample, seed: int, symptom: str) -> list[Difference]:
        [verdict] = self._judged(rig, [sample], seed)
        return verdict.new if verdict.new and verdict.new[0].symptom == symptom else []

    def _counterexample(
        self, rig: Rig, sample: Sample, seed: int, difference: Difference
    ) -> Counterexample | None:
        """Shrinks a sample that differs. Returns None if its text does not show that again."""
        symptom = difference.symptom
        # Under one seed, what is left might differ only with luck in its random numbers.
        seeds = [seed] if difference.is_fatal else [seed, seed + 1]

        def still_differs(smaller: Sample) -> bool:
            return all(self._showing(rig, smaller, each, symptom) for each in seeds)

        is_module = isinstance(self.api, Adapter) and self.api.api.is_module
        small = shrunk(sample, is_module, still_differs)
        # The text is what runs again, in a new process, so what is printed is known to show it.
        rig.worker.stop()
        options = sorted(
            {name for given, _ in calls_of(small) for name in given.kwargs} - {"dtype"}
        )
        trigger = [*dict.fromkeys(method for method, _ in small.script), *options]
        for attempt in range(3):
            number = seed_of(f"{self.api.label} {symptom} {trigger} {attempt}") % 10_000
            name = f"{self.api.label.rpartition('::')[2]}_{number:04}"
            text = case_text(name, self.api, small)
            if shown := self._showing(rig, *sample_in(text), symptom):
                cause: tuple[str, ...] = _family(self.api.label), symptom
                if difference.fact != "raised":  # a message tells its cause by itself
                    cause += tuple(trigger)
                differences = replace(shown[0], case=text), *shown[1:]
                return Counterexample(self.api.label, cause, differences)
        return None

    def _add_counterexamples(
        self, rig: Rig, result: JobResult, differing: list[tuple[Sample, int, Difference]]
    ) -> None:
        shrinks: Counter[str] = Counter()
        for sample, seed, difference in differing:
            symptom = difference.symptom
            shrinks[symptom] += 1
            if symptom in self._settled or shrinks[symptom] > _SHRINKS_OF_A_SYMPTOM:
                continue
            if found := self._counterexample(rig, sample, seed, difference):
                result.counterexamples.append(found)
                if difference.fact == "raised":
                    self._settled.add(symptom)
            else:
                result.notes["a difference did not show again, and was dropped"] += 1

    def run(self, job: SearchJob, rig: Rig) -> JobResult:
        result, differing = JobResult(), []
        valid: list[Draw] = []
        seen: set[str] = set()
        for wave in range(_WAVES):
            count, seed = (job.draws + wave) // _WAVES, seed_of(f"{job.seed} {wave}")
            share = result.valid / result.draws if result.draws else 1
            draws = self._drawn(seed, count, valid, share, seen) if count else []
            verdicts = self._judged(rig, [draw.sample for draw in draws], seed)
            for number, (draw, verdict) in enumerate(zip(draws, verdicts, strict=True)):
                tally = verdict.tally
                result.draws += 1
                result.valid += verdict.is_valid
                result.samples += tally.samples
                result.proving += tally.evidence.proving
                result.differing += tally.differing
                known = {item.cause.id: item for item in tally.differences if item.cause}
                result.known = known | result.known
                if verdict.new:
                    differing.append((draw.sample, seed + number, verdict.new[0]))
                # Nothing is built on a difference that would hide any other behind it.
                elif verdict.is_valid and all(d.aspect == "init" for d in tally.differences):
                    valid.append(draw)
        self._add_counterexamples(rig, result, differing)
        return result
