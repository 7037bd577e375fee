"""Proves a cause, by running the case again with that change made in the original."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from torch import Tensor

from parity.core.model.case import Probe, Trial
from parity.core.model.errors import CaseError, WorkerLost
from parity.core.model.result import Difference
from parity.engine.examination import Examination, Plan
from parity.engine.tally import Tally
from parity.ports.checks.layers import LayerCheck
from parity.ports.checks.prober import Prober
from parity.ports.locate.changes import Change, Changed
from parity.ports.vary.fresh import with_floats, with_fresh_inputs
from parity.ports.vary.sizes import groups_of
from parity.report.differences import proven, without_causes

# Powers of two, so that the inputs keep their digits. A constant that was fitted to the wrong step
# is right for one magnitude alone, and 0 is silence.
_FACTORS = 2.0**-10, 8.0, -1.0, 0.0
_MOST_SIZES = 3
_NUMBER = re.compile(r"[-+]?([\d.]+(e[-+]?\d+)?|inf|nan)")


def _judged(exam: Examination, trials: Iterable[Trial], changes: Sequence[Change]) -> Tally | None:
    """None if they could not run."""
    altered = Changed(tuple(changes))
    again = exam.of_other_trials([replace(trial, altered=altered) for trial in trials])
    layers = LayerCheck(again.case)
    with suppress(CaseError, WorkerLost):
        again.run(Plan([layers], [layers.watch]))
        return again.tally
    exam.backend.renew(False)
    return None


def _agreeing_calls(exam: Examination, trials: Iterable[Trial], changes: Sequence[Change]) -> int:
    """Their number if all of them agree once Python is changed, and otherwise 0."""
    tally = _judged(exam, trials, changes)
    if not tally or tally.harms or tally.evidence.excuses["random_draws"]:
        return 0
    return tally.samples if tally.evidence.proving else 0


def _is_of_values(difference: Difference) -> bool:
    if difference.fact == "unequal":  # which other shapes are too
        return all(map(_NUMBER.fullmatch, (difference.python_value, difference.cpp_value)))
    return difference.fact in ("values", "local_error")


def _refutes(exam: Examination, trial: Trial, changes: Sequence[Change]) -> bool:
    """Only other values do. A port need not take an input that the user has not given it."""
    tally = _judged(exam, [trial], changes)
    return bool(tally and any(map(_is_of_values, tally.differences)))


def _at_other_sizes(exam: Examination) -> Iterator[Trial]:
    if not exam.tally.first_wrong:
        return
    prober = Prober(exam, *exam.tally.first_wrong)
    call, accepts = prober.call, prober.original.accepts
    groups = [g for g in groups_of(call, accepts, prober.cpp.took_pointers) if g.axis is None]
    for group in groups[:_MOST_SIZES]:
        calls = (group.resized(call, size) for size in (2 * group.size, group.size + 1))
        if resized := next(filter(accepts, calls), None):
            yield replace(prober.trial_of(resized, Probe()), probe=None)


def _other_trials(exam: Examination, failing: Trial) -> Iterator[Trial]:
    for factor in _FACTORS:
        if scaled := with_floats(failing, partial(Tensor.mul, other=factor)):
            yield scaled
    yield from _at_other_sizes(exam)


def prove(exam: Examination) -> None:
    tally = exam.tally
    failing, changes = tally.first_differing, list(tally.changes.values())
    fresh = failing and with_fresh_inputs(failing)
    own = [trial for trial in exam.case.trials() if isinstance(trial, Trial)]
    if failing and failing.probe:
        # The case's own calls agree as they are, so a change that spoils them is no cause.
        if not _agreeing_calls(exam, own, changes):
            tally.differences = without_causes(tally.differences, {each.text for each in changes})
            return
        own += tally.derived
    if not (failing and fresh and (count := _agreeing_calls(exam, own, changes))):
        return
    for change in changes[::-1]:
        others = [other for other in changes if other is not change]
        if others and _agreeing_calls(exam, [*own, fresh], others):
            changes = others
    texts = {change.text for change in changes}
    needless = {change.text for change in tally.changes.values()} - texts
    tally.differences = without_causes(tally.differences, needless)
    if _agreeing_calls(exam, [fresh], changes) and not any(
        _refutes(exam, trial, changes) for trial in _other_trials(exam, failing)
    ):
        tally.differences = proven(tally.differences, texts, count)
