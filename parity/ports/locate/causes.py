"""Groups the faults of a port by their cause, and finds the change to Python for each."""

from __future__ import annotations

import math
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import takewhile

import torch
from torch import Tensor

from parity.ports.locate.changes import Change, Changed, scope_of
from parity.ports.locate.follow import EPS_OF_16_BITS, Fault, Follower
from parity.ports.locate.harmless import harmful
from parity.ports.locate.mixed_up import mixed_up_weights
from parity.ports.locate.precisions import hold_to_peers
from parity.ports.locate.results import Pair
from parity.ports.locate.search import Search, error_with
from parity.ports.locate.sites import Site
from parity.ports.locate.stream import Seen, Stream
from parity.ports.locate.tape import Node, Tape, TooLong

_MOST_CAUSES, _NEAREST_VALUES = 6, 40
_FEWEST_TO_JUDGE = 4  # elements of the results


def _is_sure(fault: Fault, tape: Tape) -> bool:
    """Says whether rounding is ruled out.

    It may decide whether a value overflows, and a leaf has no rounding to measure.
    """
    is_finite = fault.found and torch.equal(fault.found.value.isfinite(), fault.own.isfinite())
    is_narrow = fault.node.eps >= EPS_OF_16_BITS or (tape.declared and fault.node.eps)
    return bool(is_finite and fault.node.operation and is_narrow)


@dataclass(frozen=True)
class RecordedSteps:
    """Holds what both sides computed in some steps."""

    tape: Tape
    streams: Mapping[int, Stream]
    results: Mapping[Node, Tensor | None]  # what C++ returned for each, if it has the same shape
    wrong: frozenset[int]  # the steps that are known to differ
    tolerance: float  # the user's own, as a share of a value
    # A step in which Python only takes up C++'s state, which earlier rounding has moved.
    warm_up: int | None
    pairs: Mapping[int, Sequence[Pair]]  # the results of each step
    trusted: set[Node] = field(default_factory=set)  # where C++ was seen to take a detour
    seconds: float = math.inf  # of processor time, for following the tape once

    def _followed(self, changed: Changed) -> Follower:
        follower = Follower(self.tape, self.streams, changed.caller, self.tolerance)
        follower.trusted, deadline = self.trusted, time.process_time() + self.seconds
        # The gradients of a training step are not on the tape, so what follows is left out.
        for node in takewhile(lambda each: each.number < self.tape.first_backward, self.tape.nodes):
            if time.process_time() > deadline:
                raise TooLong("Python's values take too long to find among the stores of C++")
            follower.take(node, lambda each: changed.reaches(each.operation), bool(self.wrong))
            theirs = self.results.get(node)
            if node in self.results and (theirs is not None or node.step in self.wrong):
                follower.take_result(node, theirs)
        follower.faults = [fault for fault in follower.faults if fault.node.step != self.warm_up]
        return follower

    def _last_large_value(self, result: Node) -> list[Node]:
        """A loss may hardly move by chance, so its logits tell what it is blind to."""
        while result.recorded.numel() < _FEWEST_TO_JUDGE:
            if not (inputs := [given for given in result.inputs if given.eps and given.operation]):
                return []
            result = max(inputs, key=lambda each: each.number)
        return [result]

    def follow(self, changed: Changed) -> Follower:
        follower = self._followed(changed)
        if self.tape.declared and not changed.changes and hold_to_peers(follower):
            follower = self._followed(changed)
        if detours := follower.detours():
            self.trusted.update(detours)
            follower = self._followed(changed)
        results = [node for node in self.results if node.eps]
        if self.wrong and results and sum(n.recorded.numel() for n in results) < _FEWEST_TO_JUDGE:
            results += self._last_large_value(results[-1])
        # A result that is known to differ needs no further evidence.
        sure = [f for f in follower.faults if not f.reader and f.node.step in self.wrong]
        others = [
            fault for fault in follower.faults if fault.reader or fault.node.step not in self.wrong
        ]
        kept = sure + harmful(others, self.tape, results, changed.caller)
        # Something has made the results wrong, unless the changes have cured that.
        follower.faults = others if self.wrong and not (kept or changed.changes) else kept
        if not self.wrong:
            # Nothing else speaks against the port, so only what is certain counts.
            follower.faults = [
                f for f in follower.faults if follower.is_whole and _is_sure(f, self.tape)
            ]
        follower.faults.sort(key=lambda fault: fault.node.number)
        return follower


@dataclass
class FaultGroup:
    faults: list[Fault]
    follower: Follower  # that found them
    earlier: Changed  # the changes that it ran with
    change: Change | None


def values_around(fault: Fault, follower: Follower) -> list[Seen]:
    """Lists what C++ computed after the values that still agree, up to the one that does not."""
    step, inside = fault.node.step, set(fault.stretch)
    starts = [
        match.seen.position
        for node in fault.inputs.keys() - inside
        if node.step == step and (match := follower.matches.get(node)) and match.seen
    ]
    values = follower.streams[step].values
    end = fault.found.seen.position if fault.found and fault.found.seen else len(values)
    start = max((start for start in starts if start < end), default=-1)
    return values[math.floor(start) + 1 : math.floor(end) + 1]


def _site(fault: Fault) -> Site | None:
    return fault.node.operation.site if fault.node.operation else None


def _scoped(change: Change, faults: Sequence[Fault], changed: Changed) -> Change:
    """Limits a change to the layers that it helps, for a port that is right in the others."""
    helped = [f for f in faults if f.found and error_with(f, changed, change) < f.found.error / 2]
    operations = (node.operation for fault in helped for node in fault.stretch if node.operation)
    scopes = {scope_of(each.layer) for each in operations if each.site in change.sites}
    return replace(change, only_in=frozenset(scopes))


def _at_the_reader(fault: Fault, follower: Follower) -> Fault:
    """Moves the fault of a leaf to where it is read, since a leaf has no site to change."""
    reader = fault.reader
    if fault.node.operation or not reader or reader not in follower.matches:
        return fault
    return follower.as_seen_by(fault)


def _explained(
    recording: RecordedSteps, cause: FaultGroup, others: Sequence[Fault], deadline: float
) -> Iterator[tuple[Change, Follower]]:
    """Yields the change that fits the first fault: in all layers, then in the faulty ones alone."""
    searched = [_at_the_reader(fault, cause.follower) for fault in cause.faults]
    if not searched[0].found:
        return
    around = values_around(searched[0], cause.follower)
    numbers = [number for seen in around[-_NEAREST_VALUES:] for number in seen.numbers]
    search = Search(searched[0], cause.earlier, numbers, deadline)
    if not (change := search.best(search.changes(), searched[1:])):
        searched = list(map(cause.follower.with_layers_before, searched))
        faults = (*searched, *map(cause.follower.with_layers_before, others))
        faulty = [node for fault in faults for node in fault.stretch]
        mixed_up = mixed_up_weights(recording.tape, searched[0].stretch, faulty)
        change = Search(searched[0], cause.earlier, (), deadline).best(mixed_up, searched[1:])
    if change:
        for tried in (change, _scoped(change, [*searched, *others], cause.earlier)):
            after = recording.follow(Changed((*cause.earlier.changes, tried)))
            if all(fault.node is not cause.faults[0].node for fault in after.faults):
                yield tried, after
                if not (after.faults or after.stale):
                    return


def causes_in(
    recording: RecordedSteps, follower: Follower, changed: Changed, seconds: float
) -> list[FaultGroup]:
    """Groups the faults that `follower` has found by their cause.

    With no `seconds` to search in, it goes by their sites alone.
    """
    deadline, causes, settled = time.thread_time() + seconds, list[FaultGroup](), set[Node]()
    while faults := [fault for fault in follower.faults if fault.node not in settled]:
        cause = FaultGroup(
            [f for f in faults if _site(f) == _site(faults[0])], follower, changed, None
        )
        tries = []
        if time.thread_time() < deadline and len(causes) < _MOST_CAUSES:
            tries = list(_explained(recording, cause, faults, deadline))
        if tries:
            best = min(tries, key=lambda tried: len(tried[1].faults) + len(tried[1].stale))
            cause.change, follower = best
            changed, left = Changed((*changed.changes, best[0])), {f.node for f in follower.faults}
            # It may also cure earlier faults, at which no change was found.
            cause.faults = [fault for fault in cause.follower.faults if fault.node not in left]
            causes = [c for c in causes if c.change or any(f.node in left for f in c.faults)]
        # After a fault that is not understood, Python's values may stay apart for a while.
        lost = {n for each in causes if not each.change for f in each.faults for n in f.stretch}
        if cause.change or lost.isdisjoint(n for n in faults[0].stretch if not n.moves):
            causes.append(cause)
        settled.update(fault.node for fault in cause.faults)
    return causes[:_MOST_CAUSES]
