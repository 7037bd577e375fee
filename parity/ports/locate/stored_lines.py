"""Finds the line of a fault among C++'s stores, or else the stretch that it lies in.

A line is named only if it stores a value that is known to be wrong, and all that C++ has stored on
the way there is known to be right.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor

from parity.core.model.observation import TAP
from parity.core.values.snapshot import Array
from parity.ports.locate.causes import FaultGroup, RecordedSteps
from parity.ports.locate.changes import Change
from parity.ports.locate.follow import Fault, Follower
from parity.ports.locate.intermediates import intermediates
from parity.ports.locate.results import Pair, has_contents
from parity.ports.locate.search import replayed
from parity.ports.locate.stored_stream import DECOY, ROUNDING
from parity.ports.locate.stores import Place, Stores, numbers_of, tolerances
from parity.ports.locate.stream import Found
from parity.ports.locate.tape import Node, compute, computed_from

_TIGHT = 4  # times eps, so that a small fault still sets its values apart
_LOOK_AHEAD = 40  # operations
_FEWEST_HITS, _A_GOOD_PART = 2, 0.25
_SUSPECT = 0.1  # the share of a place's stores that Python may lack


@dataclass(frozen=True)
class Span:
    """The places between which a fault lies."""

    stores: Stores
    doubtful: Sequence[Place]  # whose values Python lacks, as it may in a right port too
    wrong: Place | None  # if one is known to be


def _holding(stores: Stores, tensors: Iterable[Tensor], share: float) -> Array:
    """Tells for each store whether one of the tensors has its number."""
    holds = stores.values == 0
    for tensor in tensors:
        holds[stores.near(numbers_of(tensor), share)] = True
    return holds  # type: ignore[no-any-return]


def stores_of(stores: Stores, found: Found) -> Array | None:
    """The store of each of its elements. None if an operator has made it."""
    if not found.seen or found.seen.stores is not None:
        return found.seen.stores if found.seen else None
    own = np.flatnonzero(np.floor(stores.times) == found.seen.position)
    is_tap = found.seen.operator == TAP and len(own) >= found.value.numel()
    return own[: found.value.numel()] if is_tap else None


def wrong_stores(stores: Stores, own: Tensor, found: Found) -> list[int]:
    """Picks the first, a middle and the last of a tensor's stores that are clearly not Python's."""
    if (indices := stores_of(stores, found)) is None or len(indices) != own.numel():
        return []
    apart = np.abs(numbers_of(own) - numbers_of(found.value))
    wrong = np.sort(indices[apart >= 0.1 * apart.max()])
    return [int(wrong[n]) for n in (0, len(wrong) // 2, -1)]


def later_copies(
    stores: Stores, wrong: Sequence[int], right: Iterable[Tensor], eps: float
) -> list[int]:
    """Where the wrong values are right ones of another tensor, the fault is in their copy."""
    values = stores.values[list(wrong)]

    def has_them(tensor: Tensor) -> bool:
        """A large tensor has any number by chance, and so their decoys too."""
        numbers = numbers_of(tensor)
        within = tolerances(numbers, ROUNDING * eps)
        own, decoys = (
            [(abs(numbers - n * factor) <= within).any() for n in values] for factor in (1, DECOY)
        )
        return all(own) and not any(decoys)

    if not (wrong and any(has_them(tensor) for tensor in right if tensor.numel())):
        return list(wrong)
    copies = (np.flatnonzero(stores.values == stores.values[each]) for each in wrong)
    return [int(own[-1]) for own, each in zip(copies, wrong, strict=True) if own[-1] > each]


def _before_the_gap(fault: Fault, cause: FaultGroup, stores: Stores, end: int) -> int | None:
    """Where C++ leaves a step out, finds the last store of the value that it goes on with."""
    assert cause.change
    try:
        node, value = next(iter(replayed(fault, cause.earlier, cause.change).items()))
    except Exception:  # the change was found for a longer stretch
        return None
    if not any(torch.equal(value, fault.inputs[given].to(value)) for given in node.inputs):
        return None
    holding = stores.near(numbers := numbers_of(value), _TIGHT * node.eps)
    counts = np.bincount(stores.place_numbers[holding], minlength=len(stores.places))
    holding = holding[(counts[stores.place_numbers[holding]] > len(numbers) / 2) & (holding <= end)]
    return int(holding.max()) if len(holding) else None


def _only_with(
    stores: Stores, changed: list[Tensor], plain: list[Tensor], eps: float
) -> int | None:
    """Finds a store of the first place whose values Python has with a change, and not without."""
    is_new = ~_holding(stores, plain, _TIGHT * eps) & ~stores.is_partial

    def distinct(indices: Array) -> Array:
        """Counts the numbers of each place, since a 1 that is stored often is one match."""
        pairs = np.unique(stores.place_numbers[indices] + 1j * stores.values[indices])
        return np.bincount(pairs.real.astype(int), minlength=len(stores.places))

    new_ones, found = distinct(np.flatnonzero(is_new)), []
    for tensor in changed:
        numbers = np.unique(numbers_of(tensor))
        hits, decoys = (stores.near(each, _TIGHT * eps) for each in (numbers, numbers * DECOY))
        hits, decoys = np.sort(hits[is_new[hits]]), decoys[is_new[decoys]]
        counts = distinct(hits)
        enough = np.maximum(np.minimum(new_ones, len(numbers)) / 8, min(3, len(numbers)))
        for place in np.flatnonzero((counts >= enough) & (counts > 4 * distinct(decoys))):
            own = hits[stores.place_numbers[hits] == place]
            found.append((own[0], own[len(own) // 2]))
    # The middle one, since the first may match by chance.
    return int(min(found)[1]) if found else None


def _doubtful(stores: Stores, is_right: Array, start: int, end: int, place: int) -> list[int]:
    """Gives one store for each place on the way to `place` whose values Python lacks."""
    between = np.arange(start + 1, end)
    places = stores.place_numbers[between]
    # What first runs after that place follows from it, in an earlier turn of some loop.
    earlier = places[: np.append(places == place, True).argmax()]
    between = between[np.isin(places, earlier) & ~stores.is_partial[between]]
    lacking = between[~is_right[between]]
    numbers, firsts, counts = np.unique(
        stores.place_numbers[lacking], return_index=True, return_counts=True
    )
    are_many = counts > _SUSPECT * np.bincount(stores.place_numbers[between])[numbers]
    return list(lacking[firsts[are_many]] - start)


def span_to(
    stores: Stores,
    wrong: Sequence[int],
    inputs: Sequence[Array | None],
    right: Iterable[Tensor],
    eps: float,
) -> Span:
    """`inputs` holds the stores of the last values that agree, and `right` all that Python has."""
    is_right, doubtful = _holding(stores, right, ROUNDING * eps), dict[Place, int]()
    place = int(stores.place_numbers[wrong[0]]) if wrong else -1
    for end in wrong or [len(stores.values)]:
        # A loop over tokens has made only a part of each input by then.
        latest = (own[own < end].max(initial=-1) if own is not None else -1 for own in inputs)
        start = min(latest, default=-1)
        for offset in _doubtful(stores, is_right, start, end, place):
            doubtful.setdefault(stores.place_of(start + offset), offset)
    # The stores of a vector register are read as floats and as doubles, and one of them is noise.
    of_floats = {each.stack for each in stores.places if each.width == 4}
    kept = (each for each in doubtful if each.width != 8 or each.stack not in of_floats)
    ordered = sorted(kept, key=doubtful.__getitem__)
    return Span(stores, ordered, stores.places[place] if wrong else None)


def values_inside(nodes: Iterable[Node], follower: Follower) -> Iterable[Tensor]:
    """Yields the values of some nodes, with their inputs and what their operators make inside."""
    for node in nodes:
        if node.operation and not node.moves:
            yield from intermediates(partial(compute, node, follower.value, follower.caller))
        yield from map(follower.value, node.inputs)


def _is_argument(node: Node, pairs: Iterable[Pair]) -> bool:
    given = (pair.ours for pair in pairs if pair.path[0] != "output")
    return not node.operation and any(has_contents(node.recorded, each) for each in given)


def _after_right_pieces(fault: Fault, follower: Follower) -> list[Node]:
    """The stretch, without what leads up to a slice that C++ has stored in the place of a whole."""

    def is_right(node: Node) -> bool:
        match = follower.matches.get(node)
        is_part = node.moves and any(
            each.recorded.numel() > node.recorded.numel() and not each.moves
            for each in node.inputs
            if each in fault.stretch
        )
        return bool(is_part and match and match.seen and node is not fault.node)

    needed = {fault.node}
    for node in reversed(fault.stretch):
        if node in needed and not is_right(node):
            needed.update(node.inputs)
    return [node for node in fault.stretch if node in needed and not is_right(node)]


def _spares_a_part(fault: Fault) -> bool:
    """Whether some of the wrong tensor's elements are right, and not just small."""
    if not fault.found:
        return False
    ours, theirs = numbers_of(fault.own), numbers_of(fault.found.value)
    is_right = np.abs(ours - theirs) < ROUNDING * fault.node.eps * np.abs(ours)
    return bool(is_right.mean() >= _A_GOOD_PART / 2)


def _is_partly_right(
    stores: Stores, place: Place, computed: Sequence[Tensor], given: Sequence[Tensor], eps: float
) -> bool:
    """Whether it stores a good part of one of Python's values, as for one head or one sample.

    It then computes that value, and its other stores are wrong.
    """
    own = place.stores[~stores.is_partial[place.stores]]
    own = own[~_holding(stores, given, _TIGHT * eps)[own]]  # a copy tells nothing
    own = own[np.frexp(stores.values[own])[0] * 256 % 1 != 0]  # nor does a round number
    for tensor in computed:
        numbers = numbers_of(tensor)
        hits, decoys = (
            len(np.unique(stores.values[np.intersect1d(own, stores.near(each, _TIGHT * eps))]))
            for each in (numbers, numbers * DECOY)
        )
        expected = min(len(own), len(numbers))
        if max(_FEWEST_HITS, 4 * decoys, _A_GOOD_PART * expected) <= hits < 0.9 * expected:
            return True
    return False


def _from_the_zeros(stores: Stores, wrong: Sequence[int], fault: Fault, follower: Follower) -> Span:
    """From the first place that stores only zeros, after the last values that agree."""
    matches = (follower.matches.get(node) for node in fault.inputs if node not in fault.stretch)
    known = (stores_of(stores, match) for match in matches if match)
    start = max((int(own.min()) for own in known if own is not None), default=-1)
    later = (place for place in stores.places if wrong and start < place.stores[0] <= wrong[0])
    zeros = [place for place in later if not stores.values[place.stores].any()]
    zeros.sort(key=lambda place: place.stores[0])
    return Span(stores, zeros, stores.place_of(wrong[0]) if wrong else None)


def span_of(fault: Fault, cause: FaultGroup, stores: Stores, recording: RecordedSteps) -> Span:
    tape, pairs = recording.tape, recording.pairs[fault.node.step]
    follower, eps, step = cause.follower, fault.node.eps, fault.node.step
    sites = tuple(node.operation.site for node in fault.stretch if node.operation)
    as_it_is = Change("", sites, lambda call, *given: call(*given))
    plain = intermediates(partial(replayed, fault, cause.earlier, as_it_is))
    starts = [node for node in fault.inputs if node not in fault.stretch]
    given = [fault.inputs[node] for node in starts]
    plain += [fault.inputs[node] for node in starts if not node.is_weight]
    wrong = wrong_stores(stores, fault.own, fault.found) if fault.found else []
    gap = None
    if cause.change:
        changed = intermediates(partial(replayed, fault, cause.earlier, cause.change))
        if (new := _only_with(stores, changed, plain, eps)) is not None:
            wrong = [new]
        # Zeros tell no place, so the line that stores them is not known.
        if any(each.numel() > 1 and not each.any() for each in changed[:1]):
            return _from_the_zeros(stores, wrong, fault, follower)
        if wrong and (gap := _before_the_gap(fault, cause, stores, wrong[-1])) is not None:
            wrong = [gap]
    stretch = _after_right_pieces(fault, follower)
    starts = [n for n in fault.inputs if n not in stretch and any(n in s.inputs for s in stretch)]
    starts = [n for n in starts if n.step == step and n.eps]
    matched = [node for node in starts if node in follower.matches and node.operation]
    # Work that needs none of those may have been done from the start of the call.
    after_them = {later for node in matched for later in computed_from(node, stretch)}
    is_early = any(not (node.moves or node in after_them) for node in stretch)
    starts = [*matched, *(node for node in starts if is_early and _is_argument(node, pairs))]
    inputs = [stores_of(stores, m) if (m := follower.matches.get(n)) else None for n in starts]
    # C++ may do the work of other branches in between, which is right if it agrees further on.
    since = min((node.number for node in starts), default=0)
    faulty = {n for each in follower.faults for n in each.stretch}
    others = [n for n in tape.nodes[since : fault.node.number] if n not in faulty]
    later = tape.nodes[fault.node.number :][:_LOOK_AHEAD]
    spoiled = computed_from(fault.node, later)
    others += [node for node in later if node not in spoiled]
    weights = (fault.inputs[node] for node in fault.inputs if node.is_weight)
    right = [*plain, *weights, *values_inside(others, follower)]
    if gap is None:
        wrong = later_copies(stores, wrong, right, eps) or wrong
    span = span_to(stores, wrong, inputs, right, eps)
    # A sum that starts with one of Python's values is right in part too, but its result is not.
    if (
        span.doubtful
        and _spares_a_part(fault)
        and _is_partly_right(stores, span.doubtful[0], plain, given, eps)
    ):
        return Span(stores, (), span.doubtful[0])
    return span
