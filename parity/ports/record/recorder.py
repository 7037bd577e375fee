"""Runs a case once more, and writes down each request to C++ with what Python gave."""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Iterable
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from parity.core.model.case import Case, Trial
from parity.core.model.devices import type_of
from parity.core.model.errors import ParityError, first_line
from parity.core.model.observation import CONSTRUCTION, Observation, Outcome
from parity.engine.batches import in_batches
from parity.engine.sides.side import Backend
from parity.engine.sides.worker import Worker
from parity.engine.trial import TrialRun
from parity.judge.allowances import allowances
from parity.judge.judge import Experience
from parity.ports.record.case_file import CaseFile
from parity.ports.record.expectations import Expectations
from parity.ports.record.taping import TapingSide
from parity.report.wording import show

_OTHER_DRAWS = "its calls that draw other random numbers"


class NotRecordable(ParityError):
    """Holds the reason."""


@dataclass
class _Played:
    run: TrialRun
    outcomes: dict[int, Outcome]


def _is_comparable(case: Case, outcome: Outcome) -> bool:
    python, cpp, lost = outcome.python, outcome.cpp, outcome.lost
    if lost:
        return lost.side == "C++"
    if not cpp or cpp.absent is not None or (case.checks.skip_ill_typed and python.is_ill_typed):
        return False
    # One side may rightly refuse in the constructor what the other refuses in the first call.
    is_in_step = outcome.is_in_step or bool(outcome.mismatches)
    return is_in_step and not {"random_draws", "uninitialised_memory"} & {*outcome.excuses}


def _with_shared_settings(steps: list[dict[str, Any]]) -> dict[str, Any]:
    """The commonest value of each setting that all steps have stands once."""
    every = [step["settings"] for step in steps if "settings" in step]
    keys = [key for key in every[0] if all(key in settings for settings in every)]
    shared = {key: Counter(each[key] for each in every).most_common(1)[0][0] for key in keys}
    for settings in every:
        for key in keys:
            if settings[key] == shared[key]:
                del settings[key]
    return {"settings": shared, "steps": steps}


class Recorder:
    """Of one case."""

    def __init__(self, case: Case, worker: Worker) -> None:
        self._case = replace(case, checks=replace(case.checks, invariants=()))
        self._worker, self._file, self._experience = worker, CaseFile(), Experience()
        self._steps: list[dict[str, Any]] = []
        self._draws = False
        self.differs = False  # in a way that a replay sees
        self.left_out = {"its invariants": None} if case.checks.invariants else {}

    def _play(self, trials: Iterable[Trial]) -> list[_Played]:
        case, worker, played = self._case, self._worker, []
        backend = Backend(worker.device, partial(TapingSide, self._file, worker))
        waiting = deque(replace(trial, is_sweep=False) for trial in trials)
        while waiting:
            worker.renew(False)
            run = TrialRun(case, waiting.popleft(), backend, self._experience)
            with closing(in_batches(partial(next, iter([run]), None))) as answered:
                outcomes = [outcome for each in answered for outcome in each.play()]
            outcomes += run.settle()
            waiting.extendleft(reversed(run.follow_ups))
            if any(outcome.lost and outcome.lost.side == "Python" for outcome in outcomes):
                raise NotRecordable("its Python side does not finish")
            kept = {outcome.index: outcome for outcome in outcomes if not outcome.is_retried}
            played.append(_Played(run, kept))
        return played

    def _add(self, played: _Played) -> None:
        case, run, side = self._case, played.run, played.run.cpp
        assert isinstance(side, TapingSide)
        outcomes = {n: o for n, o in played.outcomes.items() if _is_comparable(case, o)}
        if not all(outcome.is_conclusive for outcome in played.outcomes.values()):
            self.left_out[_OTHER_DRAWS] = None
        if not outcomes:
            return
        likes = {index: outcome.cpp for index, outcome in played.outcomes.items()}
        replay = replace(run.replayer(), likes=likes)
        with_results = {n: o for n, o in outcomes.items() if o.step and o.python.error is None}
        allowed = allowances(with_results, case.checks, replay, self._worker.device)
        for index, outcome in outcomes.items():
            step, python = side.calls[index], outcome.python
            call = case.spell(run.trial, outcome.step, partial(show, run.trial))[0]
            step |= {"call": call.encode(errors="replace").decode(), "expect": []}
            if run.trial.is_ordered:
                step["is_ordered"] = True
            for key in ("error", "backward_error"):
                if (message := getattr(python, key)) is not None:
                    step[key] = first_line(message).encode(errors="replace").decode()
            if "no_gradients" in outcome.excuses:
                step["settings"]["backward"] = False
            if index in with_results:
                answer = side.answers.get(index, Observation())
                found = Expectations(self._file, outcome, side.arguments[index], answer, allowed)
                step["expect"] = found.of(replay.weights)
                self.left_out |= dict.fromkeys(found.left_out)
            self._draws |= python.drew
            mismatches = [
                m for m in outcome.mismatches if index != CONSTRUCTION or m.aspect == "refusal"
            ]
            self.differs |= bool(outcome.lost or mismatches)
        last = next(n for n, step in enumerate(side.steps) if step is side.calls[max(outcomes)])
        steps = side.steps[: last + 1]
        if not run.trial.construction:  # so no step needs another
            steps = [step for step in steps if "expect" in step]
        else:
            next(step for step in steps if "settings" in step)["starts_a_trial"] = True
        self._steps += steps

    def record(self, trials: Iterable[Trial]) -> None:
        # All are played first, since a function's extra runs must follow its last call.
        for played in self._play(trials):
            self._add(played)

    def save(self, path: Path, name: str, devices: Iterable[str]) -> None:
        if not self._steps and _OTHER_DRAWS in self.left_out:
            raise NotRecordable("the two sides drew other random numbers")
        if not any(step.get("expect") or "error" in step for step in self._steps):
            raise NotRecordable("none of its calls ran on both sides")
        # Another device draws other random numbers.
        only_on = [type_of(self._worker.device)] if self._draws else list(devices)
        limits = {"devices": only_on} if only_on else {}
        self._file.save(path, {"case": name, **limits, **_with_shared_settings(self._steps)})
