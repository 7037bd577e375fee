"""Proves a cause, by running the case again with that change made in the original."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

import torch

from parity.core.model.case import Probe, Trial
from parity.core.model.errors import CaseError, WorkerLost
from parity.core.model.observation import Outcome
from parity.engine.examination import Examination, Plan
from parity.engine.tally import Tally
from parity.ports.checks.layers import LayerCheck
from parity.ports.checks.prober import Prober
from parity.ports.locate.blame import is_of_result
from parity.ports.locate.changes import Change, Changed
from parity.ports.locate.results import pairs_of
from parity.ports.locate.stream import distance
from parity.ports.vary.fresh import with_floats, with_fresh_inputs
from parity.ports.vary.sizes import groups_of
from parity.report.differences import proven, without_causes

# Powers of two, so that the inputs keep their digits. A constant that was fitted to the wrong step
# is right for one magnitude alone, and 0 is silence.
_FACTORS = 2.0**-6, 8.0, -1.0, 0.0
_MOST_SIZES = 3
_LOST_DIGITS = 1e-2  # as a share of the values


def _judged(
    exam: Examination,
    trials: Iterable[Trial],
    changes: Sequence[Change],
    *watchers: Callable[[Trial, list[Outcome]], None],
) -> Tally | None:
    """None if they could not run."""
    altered = Changed(tuple(changes))
    again = exam.of_other_trials([replace(trial, altered=altered) for trial in trials])
    layers = LayerCheck(again.case)
    with suppress(CaseError, WorkerLost):
        again.run(Plan([layers], [layers.watch, *watchers]))
        return again.tally
    exam.backend.renew(False)
    return None


def _agreeing_calls(exam: Examination, trials: Iterable[Trial], changes: Sequence[Change]) -> int:
    """Their number if all of them agree once Python is changed, and otherwise 0."""
    tally = _judged(exam, trials, changes)
    if not tally or tally.harms or tally.evidence.excuses["random_draws"]:
        return 0
    return tally.samples if tally.evidence.proving else 0


def _error_left(exam: Examination, trial: Trial, changes: Sequence[Change]) -> float:
    """How far the results are apart, as a share of their values, or 0 if they agree.

    It is 0 too if C++ refuses, crashes or gives other shapes, since a port need not take an input
    that the user has not given it.
    """
    errors: list[float | None] = []

    def watch(_: Trial, outcomes: list[Outcome]) -> None:
        for each in outcomes:
            if each.cpp and any(map(is_of_result, each.mismatches)):
                pairs = pairs_of(each.python, each.cpp, is_normalized=False)
                errors.extend(
                    None if p.theirs is None else distance(p.ours, p.theirs) for p in pairs
                )

    tally = _judged(exam, [trial], changes, watch)
    if tally and any(item.fact == "local_error" for item in tally.differences):
        return math.inf
    return 0 if None in errors else max(filter(None, errors), default=0)


def _at_other_sizes(exam: Examination) -> Iterator[Trial]:
    if not exam.tally.leads.first_wrong:
        return
    prober = Prober(exam, *exam.tally.leads.first_wrong)
    call, accepts = prober.call, prober.original.accepts
    groups = [g for g in groups_of(call, accepts, prober.cpp.took_pointers) if g.axis is None]
    for group in groups[:_MOST_SIZES]:
        calls = (group.resized(call, size) for size in (2 * group.size, group.size + 1))
        if resized := next(filter(accepts, calls), None):
            yield replace(prober.trial_of(resized, Probe()), probe=None)


def _holds_elsewhere(exam: Examination, failing: Trial, changes: Sequence[Change]) -> bool:
    scaled = filter(None, (with_floats(failing, partial(torch.mul, other=n)) for n in _FACTORS))
    error = max((_error_left(exam, trial, changes) for trial in scaled), default=0)
    # A formula may lose digits at another magnitude, which is no part of this fault.
    if error and error > min(_LOST_DIGITS, _error_left(exam, failing, ()) / 10):
        return False
    return not any(_error_left(exam, trial, changes) for trial in _at_other_sizes(exam))


def prove(exam: Examination) -> None:
    tally = exam.tally
    failing, changes = tally.leads.first_differing, list(tally.leads.changes.values())
    fresh = failing and with_fresh_inputs(failing)
    own = [trial for trial in exam.case.trials() if isinstance(trial, Trial)]
    if failing and failing.probe:
        # The case's own calls agree as they are, so a change that spoils them is no cause.
        # Nor is one that fits only the call that was shrunk.
        errors = [_error_left(exam, trial, changes) for trial in tally.leads.elsewhere]
        if max(errors, default=0) > _LOST_DIGITS or not _agreeing_calls(exam, own, changes):
            tally.differences = without_causes(tally.differences, {each.text for each in changes})
            return
        # Such a change may touch no other call than the one that it was fitted to.
        if any(errors) or any(change.is_for_one_value for change in changes):
            return
        own += tally.leads.derived
    if not (failing and fresh and (count := _agreeing_calls(exam, own, changes))):
        return
    for change in changes[::-1]:
        others = [other for other in changes if other is not change]
        if others and _agreeing_calls(exam, [*own, fresh], others):
            changes = others
    texts = {change.text for change in changes}
    needless = {change.text for change in tally.leads.changes.values()} - texts
    tally.differences = without_causes(tally.differences, needless)
    if _agreeing_calls(exam, [fresh], changes) and _holds_elsewhere(exam, failing, changes):
        tally.differences = proven(tally.differences, texts, count)
