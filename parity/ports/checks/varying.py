"""The checks that derive other inputs from a port's own."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial

from parity.core.model.calls import Call
from parity.core.model.notes import Aside, Doubt, Note, Omission
from parity.core.model.result import Waiver
from parity.engine.examination import Examination
from parity.engine.tally import Provenance
from parity.ports.checks.own_calls import OwnCalls
from parity.ports.checks.prober import Prober, with_findings
from parity.ports.checks.trying import report_failure, report_pass, try_variation
from parity.ports.reach.follower import Reach
from parity.ports.vary.batches import batches
from parity.ports.vary.layouts import conjugates, hardest_layout, layouts
from parity.ports.vary.sized import Sized
from parity.ports.vary.sizes import sizes
from parity.ports.vary.values import dtypes, scalars, values
from parity.ports.vary.variation import MOST_TENSORS, Variation, names_of, tensors_of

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


def layouts_at_an_odd_size(prober: Prober, _: OwnCalls) -> Iterator[Variation | Note]:
    if not prober.exam.tally.has_fault_of("layout"):
        found = (each for each in _layouts(prober) if isinstance(each, Variation))
        yield from _at_an_odd_size(prober, (each for each in found if each.is_worth_combining))


def sizes_of_an_export(prober: Prober, _: OwnCalls) -> Iterator[Variation | Note]:
    """Its usual fault is a size that was frozen when it was exported."""
    if prober.cpp.runtime:
        yield from sizes(prober.call, prober.original.accepts, has_pointers=False, are_few=True)


def all_sizes(prober: Prober, _: OwnCalls) -> Iterator[Variation | Note]:
    call, has_pointers, guesswork = prober.call, prober.cpp.took_pointers, prober.guesswork
    if guesswork.obstacle_to_sizes:
        yield guesswork.obstacle_to_sizes
        return
    shapes = [[n for n in tensor.shape if n > 1] for tensor in tensors_of(call)]
    if has_pointers and any(len(set(shape)) < len(shape) for shape in shapes):
        yield Doubt.SQUARE_BUFFER()
    for variation in sizes(call, prober.original.accepts, has_pointers, are_few=False):
        assert variation.start
        yield guesswork.misfit_in(variation.start) or variation
    if not has_pointers:
        yield from batches(call)


def _of_the_draws(prober: Prober, sized: Sized, draws: Call) -> Iterator[Variation]:
    """The user's function computes all else from these, so whatever has to hold still does."""
    given = list(zip(tensors_of(prober.call), names_of(prober.step), strict=True))
    names = [
        next(
            (name for tensor, name in given if tensor.dtype == draw.dtype and tensor.equal(draw)),
            f"random tensor {number + 1} of `inputs`",
        )
        for number, draw in enumerate(draws.args)
    ]
    for variation in values(draws, names, prober.original.accepts):
        yield replace(variation, make=partial(sized.redrawn, variation.make))


def _all_values(prober: Prober) -> Iterator[Variation | Note]:
    yield from _limit_on_tensors(prober)
    if prober.sized and (draws := prober.sized.draws_of(prober.call)).args:
        yield from _of_the_draws(prober, prober.sized, draws)
    elif prober.guesswork.obstacle_to_values:
        yield prober.guesswork.obstacle_to_values
    else:
        yield from values(prober.call, names_of(prober.step), prober.original.accepts)


def _values(prober: Prober, are_finite: bool) -> Iterator[Variation | Note]:
    for variation in _all_values(prober):
        if isinstance(variation, Note):
            yield variation
        elif are_finite != variation.is_nonfinite:
            yield replace(variation, has_odd_values=True)


def _at_an_odd_size(prober: Prober, found: Iterable[Variation]) -> Iterator[Variation]:
    """A remainder has code of its own, which the user's size may never show those inputs."""
    if size := prober.odd_size:
        for variation in found:
            text = f"{size.text}, and {variation.text}" if size.text else variation.text
            yield replace(variation, text=text, start=size.start, is_on_usual_threads=True)


def _scalars_in(prober: Prober, call: Call) -> Iterator[Variation]:
    """At another size, a scalar may have another value, as the scale of attention has."""
    for variation in scalars(call):
        changed = variation.make(call)
        # A port may rely on one that the original ignores, such as a flag for its own use.
        is_read = not prober.original.gives_the_same(changed, call)
        if is_read and not prober.guesswork.misfit_in(changed):
            yield replace(variation, has_odd_values=True)


def finite_values(prober: Prober, _: OwnCalls) -> Iterator[Variation | Note]:
    found = list(_values(prober, are_finite=True))
    yield from found
    has_free_scalars = not prober.guesswork.obstacle_to_values
    if has_free_scalars:
        yield from _scalars_in(prober, prober.call)
    yield from _at_an_odd_size(prober, (each for each in found if isinstance(each, Variation)))
    if has_free_scalars and prober.odd_size and prober.odd_size.start:
        yield from _at_an_odd_size(prober, _scalars_in(prober, prober.odd_size.start))
    exam = prober.exam
    is_settled = "second_derivative" in exam.case.checks.allow
    if prober.has_second_derivatives and not (
        is_settled or exam.tally.has_fault_of("second_derivative")
    ):
        for each in found:
            if isinstance(each, Variation) and each.has_some_zeros:
                text = f"{each.text}, for the second derivative"
                yield replace(each, text=text, is_second_order=True)


def nonfinite_values(prober: Prober, _: OwnCalls) -> Iterator[Variation | Note]:
    return _values(prober, are_finite=False)


def other_dtypes(prober: Prober, _: OwnCalls) -> Iterator[Variation | Note]:
    if prober.guesswork.obstacle_to_values:  # which keeps the error of the user's dtype
        yield Omission.SAVED_DTYPE() if prober.sized else prober.guesswork.obstacle_to_values
    else:
        yield from (replace(variation, has_odd_values=True) for variation in dtypes(prober.call))


@dataclass(frozen=True)
class Varying:
    """Tries variations of one kind, up to the first that fails."""

    calls: OwnCalls
    reach: Reach
    name: Waiver
    variations: Variations
    compares_places: bool = False  # whether the results' own layouts count

    def run(self, exam: Examination) -> None:
        for prober in self.calls.steady(exam):
            if prober.is_unsteady:
                continue
            is_of_layouts = self.name == "layout" and not exam.tally.has_fault_of("layout")
            if is_of_layouts and self._judge_own_layout(prober):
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
        exam = prober.exam
        # Memory that the user's own call shares has been reported, and every other call shares it.
        own = (prober.repeated.places(outcome) for outcome in prober.repeated.outcomes)
        if self.compares_places and not any(places.shared for places in own):
            variation = replace(variation, compares_places=True)
        probed = try_variation(prober, variation, variation.start or prober.call)
        # A pointer has one dtype and no strides, which is no news.
        if not probed or (prober.cpp.took_pointers and probed.absent):
            exam.tally.variations["dropped"] += 1
            return False
        if probed.failure:
            is_costly = self.calls.is_costly(prober)
            report_failure(prober, self.name, variation, probed, self.reach, is_costly)
            return True
        origin = Provenance(self.name, variation.text)
        if report_pass(exam, origin, probed, variation.has_odd_values):
            self.reach.follow(exam, probed.trial)
            if self.name == "size":
                prober.keep_size(variation)
        return False
