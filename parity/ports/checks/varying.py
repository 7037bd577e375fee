"""The checks that derive other inputs from a port's own."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache, partial

from torch import Tensor

from parity.core.model.calls import Call
from parity.core.model.case import Probe
from parity.core.model.notes import Aside, Doubt, Note, Omission
from parity.core.model.result import Waiver
from parity.engine.examination import Examination
from parity.engine.sides.threads import SEVERAL, users_threads
from parity.engine.tally import Provenance
from parity.judge.leniency import DerivedInput, excuse_other_values
from parity.ports.checks.own_calls import OwnCalls
from parity.ports.checks.prober import Probed, Prober, probe, with_findings
from parity.ports.vary.batches import batches
from parity.ports.vary.layouts import conjugates, hardest_layout, layouts
from parity.ports.vary.poison import with_poison
from parity.ports.vary.shrinking import shrunk
from parity.ports.vary.sizes import sizes
from parity.ports.vary.values import dtypes, values
from parity.ports.vary.variation import MOST_TENSORS, Variation, changing, names_of, tensors_of
from parity.report.inputs import pasted

# Gives the variations of a call, or notes on those that it leaves out.
Variations = Callable[[Prober, OwnCalls], Iterator[Variation | Note]]


def _limit_on_tensors(prober: Prober) -> Iterator[Note]:
    if len(tensors_of(prober.call)) > MOST_TENSORS:
        yield Omission.LATER_TENSORS(count=MOST_TENSORS)


def _layouts(prober: Prober) -> Iterator[Variation | Note]:
    has_gradients = any(prober.cpp.input_grad) or any(prober.cpp.param_grad.values())
    yield from _limit_on_tensors(prober)
    yield from layouts(prober.call, names_of(prober.step), has_gradients)


def usual_layouts(prober: Prober, calls: OwnCalls) -> Iterator[Variation | Note]:
    if not tensors_of(prober.call):
        return
    if calls.is_costly(prober):
        yield Omission.FEW_LAYOUTS()
        yield hardest_layout()
    else:
        yield from _layouts(prober)


def all_layouts(prober: Prober, _: OwnCalls) -> Iterator[Variation | Note]:
    yield from _layouts(prober)
    yield from conjugates(prober.call, names_of(prober.step))


def sizes_of_an_export(prober: Prober, _: OwnCalls) -> Iterator[Variation | Note]:
    """Its usual fault is a size that was frozen when it was exported."""
    if prober.cpp.runtime:
        yield from sizes(prober.call, prober.original.accepts, has_pointers=False, are_few=True)


def all_sizes(prober: Prober, _: OwnCalls) -> Iterator[Variation | Note]:
    call, has_pointers = prober.call, prober.cpp.took_pointers
    shapes = [[n for n in tensor.shape if n > 1] for tensor in tensors_of(call)]
    if has_pointers and any(len(set(shape)) < len(shape) for shape in shapes):
        yield Doubt.SQUARE_BUFFER()
    yield from sizes(call, prober.original.accepts, has_pointers, are_few=False)
    if not has_pointers:
        yield from batches(call)


def _values(prober: Prober, are_finite: bool) -> Iterator[Variation | Note]:
    yield from _limit_on_tensors(prober)
    for variation in values(prober.call, names_of(prober.step), prober.original.accepts):
        if are_finite != variation.is_nonfinite:
            yield replace(variation, has_odd_values=True)


def finite_values(prober: Prober, _: OwnCalls) -> Iterator[Variation | Note]:
    return _values(prober, are_finite=True)


def nonfinite_values(prober: Prober, _: OwnCalls) -> Iterator[Variation | Note]:
    return _values(prober, are_finite=False)


def other_dtypes(prober: Prober, _: OwnCalls) -> Iterator[Variation | Note]:
    return (replace(variation, has_odd_values=True) for variation in dtypes(prober.call))


def _fails_when_dense(prober: Prober, variation: Variation, call: Call) -> bool:
    dense = replace(variation, make=changing(None, Tensor.contiguous), is_expanded=False)
    probed = try_variation(prober, dense, call)
    return bool(probed and probed.failure)


def try_variation(
    prober: Prober, variation: Variation, start: Call, compares_places: bool = False
) -> Probed | None:
    """None if the original does not take it."""
    call = variation.make(start)
    if not prober.original.is_valid(call, variation):
        return None
    # At another size, the port may split its work.
    may_split = variation.start and not (users_threads() or variation.is_on_usual_threads)
    threads = SEVERAL if may_split and "threads" not in prober.exam.case.checks.allow else 0
    marks = Probe(variation.cotangents, is_variation=True, threads=threads)
    trial = prober.trial_of(with_poison(call, prober.cpp.roles.outputs, "NaN"), marks)
    given = DerivedInput(
        # Autograd chooses the layout of an incoming gradient, so a port may refuse none.
        is_new=call is not start or not variation.cotangents,
        has_kinks=variation.has_kinks,
        is_nonfinite=variation.is_nonfinite,
        has_odd_values=variation.has_odd_values,
        is_coarse=variation.is_coarse,
        has_other_order=prober.has_other_order,
        nearby=cache(partial(prober.original.nearby, call)),
        rounded=partial(prober.original.rounded, trial),
    )
    probed = probe(prober.exam, trial, given)
    if variation.is_expanded and probed.failure and _fails_when_dense(prober, variation, call):
        for outcome in probed.outcomes:
            excuse_other_values(outcome)
    if compares_places and not probed.failure:
        for outcome in probed.outcomes:
            places = probed.places(outcome)
            outcome.findings.add(*places.shared, *places.unusual)
    return probed


def _has_timed_out(probed: Probed) -> bool:
    return any(outcome.lost and outcome.lost.timed_out for outcome in probed.outcomes)


def smallest(
    prober: Prober, variation: Variation, found: Probed, compares_places: bool = False
) -> tuple[Call, Probed]:
    """The smallest call from which the variation still fails, and what comes of it."""
    start, failing = variation.start or prober.call, [found]
    variation = replace(variation, is_batch=False)  # a smaller one has lost the user's call

    def fails(call: Call) -> bool:
        probed = try_variation(prober, variation, call, compares_places)
        if not (probed and probed.failure) or _has_timed_out(probed):
            return False
        failing.append(probed)
        return True

    if not _has_timed_out(found):
        start = shrunk(start, fails, prober.original.accepts, prober.cpp.took_pointers)
    return start, failing[-1]


@dataclass(frozen=True)
class Varying:
    """Tries variations of one kind, up to the first that fails."""

    calls: OwnCalls
    name: Waiver
    variations: Variations
    compares_places: bool = False  # whether the results' own layouts count

    def run(self, exam: Examination) -> None:
        for prober in self.calls.steady(exam):
            if prober.is_unsteady:
                continue
            if self.name == "layout" and self._judge_own_layout(prober):
                return
            for variation in self.variations(prober, self.calls):
                if isinstance(variation, Note):
                    exam.tally.note(variation)
                elif self._fails(prober, variation):
                    return

    def _judge_own_layout(self, prober: Prober) -> bool:
        """Returns whether the results of the user's own call fail by their layout."""
        tally, repeated = prober.exam.tally, prober.repeated
        for outcome in repeated.outcomes[:1]:
            places = repeated.places(outcome)
            if places.unusual and self.compares_places:
                found = with_findings(outcome, places.unusual)
                tally.add_checked(repeated.trial, found, Provenance(self.name))
                return True
            for mismatch in places.unusual + places.harmless:
                tally.note(Aside.OTHER_PLACE(where=mismatch.where, fact=mismatch.fact))
        return False

    def _fails(self, prober: Prober, variation: Variation) -> bool:
        tally = prober.exam.tally
        # Memory that the user's own call shares has been reported, and every other call shares it.
        own = (prober.repeated.places(outcome) for outcome in prober.repeated.outcomes)
        compares_places = self.compares_places and not any(places.shared for places in own)
        probed = try_variation(prober, variation, variation.start or prober.call, compares_places)
        # A pointer has one dtype and no strides, which is no news.
        if not probed or (prober.cpp.took_pointers and probed.absent):
            tally.variations["dropped"] += 1
            return False
        if probed.failure:
            tally.variations["differ"] += 1
            self._report(prober, variation, probed, compares_places)
            return True
        if refusal := probed.absent or probed.refusal:
            tally.variations["unsupported"] += 1
            tally.unsupported[refusal].append(variation.text)
        elif variation.has_odd_values and not all(o.is_conclusive for o in probed.outcomes):
            tally.variations["dropped"] += 1
        else:
            tally.variations["agree"] += 1
        probed.report(prober.exam, Provenance(self.name, variation.text))
        return False

    def _report(
        self, prober: Prober, variation: Variation, found: Probed, compares_places: bool
    ) -> None:
        first = start = variation.start or prober.call
        if self.name not in prober.exam.case.checks.allow and not self.calls.is_costly(prober):
            start, found = smallest(prober, variation, found, compares_places)
        before, after = ([tensor.shape for tensor in tensors_of(call)] for call in (first, start))
        text = variation.text if before == after else f"{variation.text}, and then shrunk"
        name = self.name
        if found.trial.probe and found.trial.probe.threads:
            usual = try_variation(
                prober, replace(variation, is_on_usual_threads=True, is_batch=False), start
            )
            if usual and not usual.failure:
                name, text = "threads", f"{text}, on {SEVERAL} threads"
        found.report(prober.exam, Provenance(name, text, pasted(variation.make(start))))
