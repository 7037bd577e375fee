"""Tries one variation of a call, and shrinks and reports one that fails."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from functools import cache, partial

from torch import Tensor

from parity.core.model.calls import Call
from parity.core.model.case import Probe
from parity.core.model.errors import SizesRefused
from parity.core.model.mismatch import Mismatch
from parity.core.model.result import Waiver
from parity.engine.examination import Examination
from parity.engine.sides.threads import SEVERAL, users_threads
from parity.engine.tally import Provenance
from parity.judge.leniency import DerivedInput, excuse_other_values
from parity.judge.refusals import status_of_success
from parity.ports.checks.prober import Probed, Prober, probe
from parity.ports.reach.follower import Reach
from parity.ports.vary.poison import with_poison
from parity.ports.vary.shrinking import shrunk, smallest_sizes
from parity.ports.vary.sized import Sizes, spelled
from parity.ports.vary.variation import Variation, changing, tensors_of, unchanged
from parity.report.inputs import pasted

_LARGEST_CRAMPED, _LARGEST_GROWN = 2, 32
_GROWTHS = (3, 0), (2, 1), (2, 0), (1, 2)  # a factor and a step, for each size


def _fails(probed: Probed | None) -> bool:
    return bool(probed and probed.failure)


def _fails_when_dense(prober: Prober, variation: Variation, call: Call) -> bool:
    dense = replace(variation, make=changing(None, Tensor.contiguous), is_expanded=False)
    return _fails(try_variation(prober, dense, call))


def _marks_of(prober: Prober, variation: Variation) -> Probe:
    # At another size, the port may split its work.
    may_split = variation.start and not (users_threads() or variation.is_on_usual_threads)
    return Probe(
        variation.cotangents,
        is_variation=True,
        is_second_order=variation.is_second_order,
        is_located=variation.is_located,
        threads=SEVERAL if may_split and "threads" not in prober.exam.case.checks.allow else 0,
    )


def try_variation(prober: Prober, variation: Variation, start: Call) -> Probed | None:
    """None if the original does not take it."""
    try:
        call = variation.make(start)
    except SizesRefused:
        return None
    if not prober.original.is_valid(call, variation):
        return None
    poisoned = with_poison(call, prober.cpp.roles.outputs, "NaN")
    trial = prober.trial_of(poisoned, _marks_of(prober, variation))
    given = DerivedInput(
        # Autograd chooses the layout of an incoming gradient, so a port may refuse none.
        is_new=call is not start or not variation.cotangents,
        has_kinks=variation.has_kinks,
        is_nonfinite=variation.is_nonfinite,
        has_odd_values=variation.has_odd_values,
        is_coarse=variation.is_coarse,
        has_other_order=prober.has_other_order,
        may_be_singular=variation.is_second_order,
        success=status_of_success(prober.trial, prober.step, prober.cpp),
        nearby=cache(partial(prober.original.nearby, call, variation.is_second_order)),
        rounded=partial(prober.original.rounded, trial),
    )
    probed = probe(prober.exam, trial, given)
    if variation.is_expanded and probed.failure and _fails_when_dense(prober, variation, call):
        for outcome in probed.outcomes:
            excuse_other_values(outcome)
    if variation.compares_places and not probed.failure:
        for outcome in probed.outcomes:
            places = probed.places(outcome)
            outcome.findings.add(*places.shared, *places.unusual)
    return probed


def smallest(prober: Prober, variation: Variation, found: Probed) -> tuple[Call, Probed]:
    """The smallest call from which the variation fails in the same way, and what comes of it."""
    failing = [(variation.start or prober.call, found)]
    variation = replace(variation, is_batch=False)  # a smaller one has lost the user's call
    plain = Variation("", start=variation.start)

    def fails(call: Call) -> bool:
        probed = try_variation(prober, variation, call)
        if not (probed and probed.fails_as(found)):
            return False
        # What the smaller call does by itself is another fault, and not this variation's.
        if variation.make is not unchanged or variation.cotangents:
            alone = try_variation(prober, plain, call)
            if alone and alone.failure:
                return False
        failing.append((call, probed))
        return True

    def fails_at(sizes: Sizes) -> bool:
        assert prober.sized
        try:
            return fails(prober.sized.call_at(sizes))
        except SizesRefused:
            return False

    if found.has_timed_out:
        return failing[0]
    if prober.sized:
        smallest_sizes(prober.sized.sizes_of(failing[0][0]), prober.sized.defaults, fails_at)
    elif not prober.guesswork.obstacle_to_sizes:
        shrunk(failing[0][0], fails, prober.guesswork.accepts, prober.cpp.took_pointers)
    return failing[-1]


def _roomier(prober: Prober, variation: Variation, small: Call, found: Probed) -> list[Call]:
    """Up to two larger calls that fail as a shrunk one does.

    At a size of 1, a sum is its mean and a row is a column, so a false line or cause may fit.
    """
    calls: list[Call] = []
    sizes = prober.sized.sizes_of(small) if prober.sized else {}
    if not (prober.sized and sizes) or min(sizes.values()) > _LARGEST_CRAMPED:
        return calls
    for factor, step in _GROWTHS:
        larger = {n: s if s > _LARGEST_GROWN else s * factor + step for n, s in sizes.items()}
        with suppress(SizesRefused):
            call = prober.sized.call_at(larger)
            probed = try_variation(prober, variation, call)
            if probed and probed.fails_as(found):
                calls.append(call)
                prober.exam.tally.leads.elsewhere.append(probed.trial)
        if len(calls) > 1:
            break
    return calls


def _first_blamed(probed: Probed | None) -> Mismatch | None:
    mismatches = probed.failure.mismatches if probed and probed.failure else ()
    return next((mismatch for mismatch in mismatches if mismatch.blame), None)


def _located(prober: Prober, variation: Variation, start: Call, found: Probed) -> Probed:
    """The same failure, with its lines and its cause. C++'s line is that of a roomier call."""
    locating = replace(variation, is_located=True)
    located = try_variation(prober, locating, start)
    if not (located and located.failure and located.fails_as(found)):
        return found
    if (own := _first_blamed(located)) and (larger := _roomier(prober, variation, start, found)):
        other = _first_blamed(try_variation(prober, locating, larger[0]))
        if own.blame and other and other.blame and own.blame.cpp_line != other.blame.cpp_line:
            blame = replace(own.blame, cpp_line=other.blame.cpp_line, reason=other.blame.reason)
            located.failure.findings.describe(own, blame=blame)
    return located


def _text_of(prober: Prober, variation: Variation, start: Call) -> str:
    if prober.sized and prober.sized.defaults:
        sizes = spelled(prober.sized.sizes_of(start))
        return f"{variation.text}, at {sizes}" if variation.text else sizes
    first = variation.start or prober.call
    before, after = ([tensor.shape for tensor in tensors_of(call)] for call in (first, start))
    return variation.text if before == after else f"{variation.text}, and then shrunk"


def report_failure(
    prober: Prober, name: Waiver, variation: Variation, found: Probed, reach: Reach, is_costly: bool
) -> None:
    exam, start = prober.exam, variation.start or prober.call
    is_waived = name in exam.case.checks.allow
    if not (is_waived or is_costly):
        if found.can_be_located:
            exam.tally.leads.elsewhere.append(found.trial)
        start, found = smallest(prober, variation, found)
    text, variation = _text_of(prober, variation, start), replace(variation, is_batch=False)
    if found.trial.probe and found.trial.probe.threads and not found.has_timed_out:
        usual = try_variation(prober, replace(variation, is_on_usual_threads=True), start)
        # Without the calls that came before it, it may pass on several threads too.
        if usual and not usual.failure and _fails(try_variation(prober, variation, start)):
            name, text = "threads", f"{text}, on {SEVERAL} threads"
    if found.can_be_located and not is_waived:
        found = _located(prober, variation, start, found)
    if found.failure and name != "threads" and not is_waived:
        reach.explain(exam, found.trial, found.failure)
    exam.tally.variations["differ"] += 1
    found.report(exam, Provenance(name, text, pasted(variation.make(start))))


def report_pass(exam: Examination, origin: Provenance, probed: Probed, is_odd: bool) -> bool:
    """Counts a variation that has shown no fault. Returns whether the sides agree on it."""
    tally, agrees = exam.tally, False
    if refusal := probed.absent or probed.refusal:
        tally.variations["unsupported"] += 1
        tally.unsupported[refusal].append(origin.variation)
    elif is_odd and not all(outcome.is_conclusive for outcome in probed.outcomes):
        tally.variations["dropped"] += 1
    else:
        tally.variations["agree"] += 1
        agrees = True
    probed.report(exam, origin)
    return agrees
