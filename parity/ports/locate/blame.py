"""Lays each cause on a layer and on a line of each side, in the outcomes of the calls."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import torch

from parity.core.model.mismatch import Blame, LocalError, Mismatch, Raised
from parity.core.model.notes import Hint
from parity.core.model.observation import STORE, TAP, Outcome
from parity.core.model.result import Layer, Standing
from parity.judge.doubt import Doubts
from parity.ports.locate.candidates import MODE_REMEDY
from parity.ports.locate.causes import FaultGroup, RecordedSteps, values_around
from parity.ports.locate.changes import Change
from parity.ports.locate.cpp_places import CppPlace, LinesOf, place_between, place_of_span, short
from parity.ports.locate.follow import Fault, Follower
from parity.ports.locate.intermediates import intermediates
from parity.ports.locate.relations import relation
from parity.ports.locate.results import has_contents
from parity.ports.locate.search import replayed
from parity.ports.locate.sites import LayerCall
from parity.ports.locate.stored_lines import span_of, values_inside
from parity.ports.locate.stored_stream import StoredStream
from parity.ports.locate.stream import Found, Seen, fingerprint_of
from parity.ports.locate.tape import Node, computed_from
from parity.ports.locate.unseen import is_glue, is_unseen


def is_of_result(mismatch: Mismatch) -> bool:
    """An output, a tensor that the call has written to, or an exception of C++ alone."""
    is_refused = isinstance(mismatch.fact, Raised) and mismatch.fact.side == "C++"
    is_written = mismatch.path[:1] in (("arguments",), ("written",))
    return mismatch.aspect == "output" or is_written or (is_refused and not mismatch.where)


def layer_around(nodes: Sequence[Node | None]) -> LayerCall | None:
    """The innermost call of a submodule that holds them all."""
    layers = [node.operation.layer if node and node.operation else None for node in nodes]
    lineages = zip(*(layer.lineage() if layer else [] for layer in layers), strict=False)
    shared = [calls[0] for calls in lineages if len(set(calls)) == 1]
    return shared[-1] if shared else None


def _returning(node: Node) -> LayerCall | None:
    """The root of the model, if this is its result."""
    layer = node.operation.layer if node.operation else None
    root = layer.lineage()[0] if layer else None
    return root if root and not root.name and node in root.outputs else None


@dataclass(frozen=True)
class _Place:
    node: Node  # whose line it is
    layer: LayerCall | None
    seen: Seen | None
    last: Node | None = None  # if the fault may be anywhere from `node` to this one
    later: Sequence[Seen] = ()  # and in C++, from `seen` to the last of these
    is_before_a_gap: bool = False  # `seen` is right, and C++ leaves the next step out


def _explained_by(change: Change, fault: Fault, cause: FaultGroup) -> list[Found]:
    """The values of C++ that the stretch has with this change, inside its fused operators too."""
    values = intermediates(partial(replayed, fault, cause.earlier, change))
    stream, bound = cause.follower.streams[fault.node.step], 2 * max(fault.allowed, fault.node.eps)
    # Few elements match by chance, unless they do so exactly.
    return [
        found
        for value in values
        if (found := stream.nearest(value)) and found.seen and found.seen.operator
        if found.error <= (bound if value.numel() >= 16 else min(bound, 1e-6)) and value.any()
    ]


def _only_with(changed: Sequence[Found], unchanged: Sequence[Found]) -> set[Seen]:
    """A rearranged tensor counts only if it takes the change to get C++'s order."""
    in_order = {found.seen for found in unchanged if not found.is_permuted}
    known = {fingerprint_of(found.value) for found in unchanged}
    return {
        found.seen
        for found in changed
        if found.seen and found.seen not in in_order
        if not (found.is_permuted and fingerprint_of(found.value) in known)
    }


def _handed_on(fault: Fault, cause: FaultGroup, changed: Node) -> Seen | None:
    """Where C++ leaves that step out, finds the right value that it goes on with."""
    assert cause.change
    try:
        value = replayed(fault, cause.earlier, cause.change)[changed]
    except Exception:  # the change was found for a longer stretch
        return None
    matches = filter(None, map(cause.follower.matches.get, changed.inputs))
    return next((each.seen for each in matches if torch.equal(each.value.to(value), value)), None)


def _changed_place(fault: Fault, cause: FaultGroup, around: Sequence[Seen]) -> _Place | None:
    """C++'s line is that of its first value which only the changed Python has."""
    change = cause.change
    assert change
    if not any(node.operation and node.operation.site in change.sites for node in fault.stretch):
        fault = cause.follower.with_layers_before(fault)
    own = [n for n in fault.stretch if n.operation and n.operation.site in change.sites]
    if not own:
        return None
    is_later = fault.node is not cause.faults[0].node and len(cause.faults) > 1 and fault.reader
    has_stores = isinstance(cause.follower.streams[fault.node.step], StoredStream)
    if has_stores and all(map(is_glue, around)):
        return _Place(own[0], layer_around(own[:1]), None)
    if is_later:
        return _Place(own[0], layer_around(own[:1]), None)  # only the first one's lines are shown
    matches, layer = cause.follower.matches, layer_around(own[:1])
    if seen := _handed_on(fault, cause, own[0]):
        return _Place(own[0], layer, seen, is_before_a_gap=True)
    unchanged = replace(change, rewrite=lambda call, *given: call(*given))
    new = _only_with(*(_explained_by(each, fault, cause) for each in (change, unchanged)))
    before = (n for n in (*fault.inputs, *fault.stretch) if n.number < own[0].number)
    right = {matches[node].seen for node in before if node in matches}
    seen = min(new - right or around[-1:], key=lambda each: each.position, default=None)
    return _Place(own[0], layer, seen)


def _place(fault: Fault, cause: FaultGroup) -> _Place:
    follower = cause.follower
    if not fault.node.operation and fault.reader in follower.matches:
        fault = follower.as_seen_by(fault)
    around, last = values_around(fault, follower), fault.node
    if fault.comes_later:  # so it lies between this operation and the next
        seen = fault.found.seen if fault.found else None
        layer = layer_around([last, fault.reader]) if fault.reader else _returning(last)
        return _Place(fault.reader or last, layer, seen)
    if cause.change and (place := _changed_place(fault, cause, around)):
        return place
    computed = [node for node in fault.stretch if node.operation and not node.moves] or [last]
    # What was computed ahead of the last value that agrees is a table, which C++ may lack.
    agreed = max(
        (
            n.number
            for n in fault.inputs
            if n.operation and n not in fault.stretch and not n.is_weight
        ),
        default=-1,
    )
    computed = [node for node in computed if node.number > agreed] or computed
    matched = follower.matched
    for node in computed[:-1]:
        guess = follower.guesses.get(node)
        if guess and guess.seen in around and guess.seen not in matched:
            computed, around = computed[: computed.index(node) + 1], [guess.seen]
            break
    made = [seen for seen in around if seen.operator and seen not in matched] or around[-1:]
    right = (
        set(map(fingerprint_of, values_inside(fault.stretch[:-1], follower))) if made[1:] else ()
    )
    computes = (seen for seen in made[:-1] if not is_glue(seen))
    lacking = [seen for seen in computes if fingerprint_of(seen.snapshot.tensor()) not in right]
    if lacking:
        made = [*lacking, made[-1]]
    elif made and is_glue(made[0]):  # it is in another order, or what is made of it is wrong
        made = [made[0], around[-1]]
    else:
        made = made[:1]
    return _Place(
        computed[0], layer_around(computed), next(iter(made), None), computed[-1], made[1:]
    )


def _line(node: Node | None) -> str:
    return node.operation.site.line if node and node.operation else ""


def _cpp_place(
    place: _Place, cause: FaultGroup, recording: RecordedSteps, lines_of: LinesOf
) -> CppPlace:
    fault, follower = cause.faults[0], cause.follower
    stream = recording.streams[fault.node.step]
    is_stored = not place.seen or place.seen.operator in (STORE, TAP)
    if isinstance(stream, StoredStream) and (is_stored or is_unseen(fault, follower)):
        if not fault.node.operation and fault.reader in follower.matches:
            fault = follower.as_seen_by(fault)
        return place_of_span(span_of(fault, cause, stream.stores, recording), lines_of)
    if place.seen and not is_unseen(fault, follower):
        return place_between(place.seen.stack, (place.later or [place.seen])[-1].stack, lines_of)
    return CppPlace()


def _reason(
    place: _Place,
    cause: FaultGroup,
    calls: Sequence[LayerCall],
    others: int,
    is_first: bool,
    in_cpp: CppPlace,
) -> str:
    parts, has_parts = [], any(call.parent is place.layer for call in calls)
    if layer := place.layer:
        count = sum(call.name == layer.name for call in calls)
        which = f", in its call {layer.repeat + 1} of {count}" if count > 1 else ""
        order = "the first layer that differs" if is_first else "it differs too"
        parts.append(f"{order} ({layer.type}{which})")
        if has_parts and layer_around([place.node]) is layer:
            parts.append("the fault is in its own code")
    if others:
        alike = "the same cause" if cause.change else "a fault in the same place"
        parts.append(f"{others} more layer{'s have' if others > 1 else ' has'} {alike}")
    if place.last and (end := _line(place.last)) != _line(place.node):
        parts.append(f"it lies between this line and {short(end)}")
    if place.is_before_a_gap and in_cpp.line:
        parts.append("C++'s line makes the last value that is right")
    return "; ".join([*parts, *in_cpp.remarks(has_parts or not cause.change)])


def standings(
    calls: Iterable[LayerCall], follower: Follower, blamed: dict[LayerCall, float | None]
) -> tuple[Layer, ...]:
    """`blamed` holds the error of each faulty layer, the first one first."""
    holders = {call for layer in blamed for call in layer.lineage()}
    faults = {fault.node: fault for fault in follower.faults}

    def standing_of(call: LayerCall) -> tuple[Standing, float | None]:
        if call in blamed:
            return "first" if call is next(iter(blamed)) else "differs", blamed[call]
        if call in holders:
            return "differs", None
        # Its match is then the wrong value that C++ has gone on with.
        if fault := next(filter(None, map(faults.get, call.outputs)), None):
            is_right = fault.comes_later and call.parent
            return ("agrees", None) if is_right else ("differs", _error(fault))
        if match := next(filter(None, map(follower.matches.get, call.outputs)), None):
            return "other_layout" if match.is_permuted else "agrees", match.error
        return "not_seen", None

    return tuple(Layer(call.name, call.type, *standing_of(call), call.finished) for call in calls)


def _error(fault: Fault) -> float | None:
    return fault.found.error if fault.found and fault.found.error < float("inf") else None


def _spoiled(outcome: Outcome, fault: Fault, recording: RecordedSteps) -> list[int]:
    """The places of the wrong results that are computed from it."""
    later = computed_from(fault.node, recording.tape.nodes[fault.node.number :])
    values = [node.recorded for node in recording.results if node in later]
    pairs = recording.pairs.get(outcome.index, ())
    paths = [p.path for p in pairs if any(has_contents(value, p.ours) for value in values)]
    return [n for n, mismatch in enumerate(outcome.mismatches) if mismatch.path in paths]


def _blame_outcome(
    outcome: Outcome,
    causes: Sequence[FaultGroup],
    recording: RecordedSteps,
    lines_of: LinesOf,
    is_trace: bool,
) -> dict[LayerCall, float | None]:
    """Returns the error in each layer that it blames."""
    blamed: dict[LayerCall, float | None] = {}
    unblamed = [n for n, mismatch in enumerate(outcome.mismatches) if is_of_result(mismatch)]
    for number, cause in enumerate(causes):
        fault, places = cause.faults[0], [_place(fault, cause) for fault in cause.faults]
        for each, at in zip(cause.faults, places, strict=True):
            if at.layer:
                blamed.setdefault(at.layer, _error(each))
        place, step = places[0], fault.node.step
        others = len({at.layer.name for at in places if at.layer}) - bool(place.layer)
        names = [f"calls[{step}]" if is_trace else "", place.layer.name if place.layer else ""]
        in_cpp = _cpp_place(place, cause, recording, lines_of)
        blame = Blame(
            ".".join(filter(None, names)),
            _reason(place, cause, recording.tape.layers[step], others, not number, in_cpp),
            _line(place.node),
            in_cpp.line,
            cause.change,
        )
        hints = [relation(fault.own, fault.found.value)] if fault.found and not cause.change else []
        if outcome.cpp and outcome.cpp.drew and not outcome.python.drew and not cause.change:
            hints.append(
                f"only C++ draws random numbers, as dropout does in train mode: {MODE_REMEDY}"
            )
        spoiled = [n for n in _spoiled(outcome, fault, recording) if n in unblamed]
        if not spoiled and number == 0:
            spoiled = unblamed
        unblamed = [n for n in unblamed if n not in spoiled]
        notes = tuple(Hint.LOCATED(text=text) for text in hints if text)
        if spoiled:
            outcome.findings.describe(outcome.mismatches[spoiled[0]], *notes, blame=blame)
        elif error := _error(fault):
            fact = LocalError(error, fault.allowed)
            outcome.findings.add(Mismatch("output", "", fact, blame=blame, hints=notes))
    return blamed


def blame(
    doubts: Doubts,
    recording: RecordedSteps,
    follower: Follower,
    causes: Sequence[FaultGroup],
    lines_of: LinesOf,
    is_trace: bool,
) -> None:
    """A trace has one difference, which may have begun in an earlier call."""
    wrong = [n for n in sorted(doubts) if any(map(is_of_result, doubts[n].mismatches))]
    steps = sorted({fault.node.step for cause in causes for fault in cause.faults})
    for step in steps[:1] if is_trace else steps:
        index = next((n for n in wrong or sorted(doubts) if n >= step), None) if is_trace else step
        if index is None or index not in doubts:
            continue
        own = [
            replace(cause, faults=faults)
            for cause in causes
            if (faults := [f for f in cause.faults if is_trace or f.node.step == step])
        ]
        blamed = _blame_outcome(doubts[index], own, recording, lines_of, is_trace)
        calls = recording.tape.layers[step]
        doubts[index].layers = standings(calls, follower, blamed)
