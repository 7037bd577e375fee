"""Finds the first wrong gradient of a backward pass that C++ has written by hand.

The original calls autograd itself, so its gradients are among the results. Each is looked for in
C++, in the order in which autograd makes them.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice, permutations, product

import torch
from torch import Tensor

from parity.core.values.tensors import map_leaves, tensors_in
from parity.ports.locate.causes import RecordedSteps
from parity.ports.locate.follow import Follower
from parity.ports.locate.intermediates import intermediates
from parity.ports.locate.results import Pair
from parity.ports.locate.stored_lines import (
    Span,
    later_copies,
    span_to,
    stores_of,
    values_inside,
    wrong_stores,
)
from parity.ports.locate.stored_stream import StoredStream
from parity.ports.locate.stream import Found, distance, found_as
from parity.ports.locate.tape import Node

_MOST_TRIED, _MOST_GRADIENTS, _MOST_STEPS = 3, 40, 10  # tensors of C++; of Python; operations
_BEYOND_ROUNDING, _NEW_ERROR = 100, 10  # times eps; times the error of the gradients ahead
_FACTORS = -1, 4  # by which a wrong gradient is often off
_NEAR, _FEWEST_ELEMENTS = 0.3, 16  # with which a tensor is no chance likeness of a gradient


def _handed_back(node: Node, gradient: Tensor) -> dict[Node, Tensor]:
    """Runs the backward step of one operation, and returns what each of its inputs gets."""
    assert node.operation
    leaves = {
        given: given.recorded.clone().requires_grad_()
        for given in node.inputs
        if given.gradient is not None
    }
    args, kwargs = map_leaves(
        (node.operation.args, node.operation.kwargs),
        lambda value: leaves.get(value, value.recorded) if isinstance(value, Node) else value,
    )
    try:
        with torch.enable_grad():
            value = list(tensors_in(node.operation.call(args, kwargs)))[node.place]
            parts = torch.autograd.grad(value, list(leaves.values()), gradient, allow_unused=True)
    except (RuntimeError, ValueError):  # it has no derivative, or no input that needs one
        return {}
    return {given: part for given, part in zip(leaves, parts, strict=True) if part is not None}


def _has_size_of(one: Node, other: Node) -> bool:
    return one.recorded.numel() == other.recorded.numel()


@dataclass(frozen=True)
class WrongGradient:
    step: int
    node: Node  # whose gradient it is
    found: Found
    steps: Sequence[Node]  # the operations in whose backward steps the fault lies, in that order
    span: Span | None
    results: Sequence[Pair]  # that follow from it, the nearest first


@dataclass(frozen=True)
class _Returned:
    """A gradient in a result."""

    pair: Pair
    theirs: Tensor
    summand: Tensor  # what the buffer held before


class _Gradients:
    """Knows which of Python's gradients C++ has, in one step."""

    def __init__(self, recording: RecordedSteps, follower: Follower, step: int) -> None:
        self._follower, self._stream = follower, recording.streams[step]
        self._step, self._tolerance = step, recording.tolerance
        # In a trace, the forward pass may be an earlier call.
        tape = recording.tape
        start = max((first for n, first in tape.differentiated.items() if n < step), default=0)
        self._forward = [node for node in tape.nodes[start:] if node.step <= step]
        read = {given for node in self._forward for given in (node, *node.inputs)}
        self._gradients = {
            node: node.gradient
            for node in sorted(read, key=lambda each: each.number)
            if node.gradient is not None and node.gradient.any()
        }
        self._readers: dict[Node, list[Node]] = defaultdict(list)
        for node in self._gradients:
            for given in node.inputs:
                self._readers[given].append(node)
        self._sums = [
            node
            for node in tape.nodes[tape.differentiated[step] :]
            if node.step == step and node.operation and node.operation.site.name == "add"
        ]
        self._returned = dict(self._among(recording.pairs[step]))
        self._matches: dict[Node, Found] = {}
        self._right: set[Node] = set()  # C++ has their gradient, or one that follows from it
        for node, gradient in self._gradients.items():
            if (found := self._counterpart(node, gradient)) and self._agrees(node, found):
                self._matches[node] = found
                if found.seen:
                    self._stream.take(found.seen)
            # A sum, as the gradient of a bias is, may be blind to a fault.
            telling = (n for n in node.inputs if n.recorded.dim() > 1 or _has_size_of(n, node))
            if node in self._matches or not self._right.isdisjoint(telling):
                self._right.add(node)

    def _summands(self, gradient: Tensor) -> Iterator[Tensor]:
        """What the original adds it to, as in `dx + x.grad`."""
        for node in self._sums:
            terms = [
                given.recorded for given in node.inputs if given.recorded.shape == gradient.shape
            ]
            for own, other in permutations(terms, 2):
                if torch.equal(own, gradient):
                    yield other

    def _among(self, pairs: Sequence[Pair]) -> Iterator[tuple[Node, _Returned]]:
        """Finds the gradients that are in some result, each with what C++ has in its place."""
        for node, gradient in self._gradients.items():
            for pair, summand in product(
                pairs, (torch.zeros_like(gradient), *self._summands(gradient))
            ):
                if (theirs := pair.theirs_for(gradient + summand)) is not None:
                    yield node, _Returned(pair, theirs, summand)

    def _agrees(self, node: Node, found: Found) -> bool:
        """Gradients are not taken from C++ on the way, so their rounding adds up."""
        return found.error <= max(math.sqrt(node.eps) / 4, self._tolerance)

    def _counterpart(self, node: Node, gradient: Tensor) -> Found | None:
        if node not in self._returned:
            return self._stream.nearest(gradient)
        returned = self._returned[node]
        stored = self._stream.nearest(returned.theirs)
        seen = stored.seen if stored and not stored.error else None
        return found_as(gradient, returned.theirs - returned.summand, seen)

    def _goes_on_with(self, node: Node, theirs: Tensor) -> bool:
        """Whether C++ has a gradient that follows from this one, and not from Python's."""
        # A backward pass is linear, so the difference can be handed back by itself.
        shifts = {node: theirs - self._gradients[node]}
        for _ in range(_MOST_STEPS):
            later = max(shifts, key=lambda each: each.number, default=None)
            if not later:
                break
            shift = shifts.pop(later)
            for given, part in (_handed_back(later, shift) if later.operation else {}).items():
                if given not in self._gradients:
                    continue
                shifts[given] = shifts.get(given, 0) + part
                if not (later.moves or part.numel() == 1 or torch.equal(part, shift)):
                    right = self._gradients[given]
                    found = self._stream.nearest(wrong := right + shifts[given])
                    # Any buffer that has been cleared holds zeros.
                    is_there = found and found.value.any() and self._agrees(given, found)
                    if found and is_there and found.error < distance(wrong, right) / 10:
                        return True
        return False

    def _before(self, node: Node) -> list[Node]:
        """Lists the operations that its gradient has come through since the last right ones."""
        steps = list(self._readers[node])
        for step in steps:
            if step not in self._right:
                steps += [later for later in self._readers[step] if later not in steps]
        return sorted(steps, key=lambda each: -each.number)

    def _last_matches(self, node: Node) -> list[Found]:
        """Finds the last gradients that C++ has on the way to this one."""
        later = list(self._readers[node])
        for step in later:
            if step not in self._matches:
                later += [each for each in self._readers[step] if each not in later]
        return [self._matches[step] for step in later if step in self._matches]

    def _in_its_place(self, node: Node) -> Found | None:
        gradient = self._gradients[node]
        if node in self._returned:
            return self._counterpart(node, gradient)
        near = self._stream.nearest(gradient, is_new=True)
        if not any(given in self._gradients for given in node.inputs):  # nothing follows from it
            is_sure = near and near.error < _NEAR and gradient.numel() >= _FEWEST_ELEMENTS
            return near if is_sure else None
        starts = (match.seen for match in self._last_matches(node))
        start = max((seen.position for seen in starts if seen), default=-1)
        later = islice(self._stream.after(start, gradient.numel()), _MOST_TRIED)
        scaled = filter(None, (self._stream.nearest(gradient * n, is_new=True) for n in _FACTORS))
        tried = chain(
            filter(None, [near]),
            (found_as(gradient, found.value, found.seen) for found in scaled),
            (found_as(gradient, seen.snapshot.tensor(), seen) for seen in later),
        )
        return next((each for each in tried if self._goes_on_with(node, each.value)), None)

    def _is_at_fault(self, step: Node, spoiled: set[Node]) -> bool:
        """A step is right if it only hands its gradient on, or if C++ has what it gives."""
        if step.moves or (step.operation and step.operation.site.name == "add"):
            return False
        parts = _handed_back(step, self._gradients[step])
        found = ((given, self._stream.nearest(parts[given])) for given in parts.keys() & spoiled)
        return not all(each and self._agrees(given, each) for given, each in found)

    def _span(self, node: Node, found: Found) -> Span | None:
        if not isinstance(self._stream, StoredStream):
            return None
        stores = self._stream.stores
        inputs = [stores_of(stores, match) for match in self._last_matches(node)]
        if not inputs:  # the backward pass starts after the last value of the forward one
            forward = [
                self._follower.matches.get(each)
                for each in self._forward
                if each.step == self._step
            ]
            inputs = [stores_of(stores, match) for match in filter(None, forward)][-1:]
        right = [*values_inside(self._forward, self._follower), *(n.recorded for n in self._sums)]
        for step, gradient in self._gradients.items():
            right.append(gradient)
            if step.operation and step.number > node.number and not step.moves:
                right += intermediates(partial(_handed_back, step, gradient))
        wrong = wrong_stores(stores, self._gradients[node], found)
        wrong = later_copies(stores, wrong, right, node.eps)
        return span_to(stores, wrong, inputs, right, node.eps)

    def _wrong(self, node: Node, found: Found) -> WrongGradient:
        before = self._before(node)
        spoiled = {node, *before} - self._right
        steps = [step for step in before if self._is_at_fault(step, spoiled)]
        later = [node]
        for each in later:
            later += [n for n in each.inputs if n in self._gradients and n not in later]
        results = [self._returned[each].pair for each in later if each in self._returned]
        span = self._span(node, found)
        return WrongGradient(self._step, node, found, steps or before[-1:], span, results)

    def _earliest(self, node: Node, found: Found) -> tuple[Node, Found]:
        """One that C++ does not show may be wrong after all, if a second fault has undone that."""
        for step in self._before(node):
            is_assumed = step in self._right and step not in self._matches
            if is_assumed and (earlier := self._in_its_place(step)):
                return step, earlier
        return node, found

    def _may_inherit(self, node: Node, found: Found) -> bool:
        """Whether the gradients ahead of it only just agree, so that a small fault lies earlier."""
        ahead = max((match.error for match in self._last_matches(node)), default=0)
        return ahead > _BEYOND_ROUNDING * node.eps and found.error < _NEW_ERROR * ahead

    def first_wrong(self, is_forward_right: bool) -> WrongGradient | None:
        if not (self._matches or is_forward_right):
            return None
        # A gradient is complete when the first operation that reads its value has been undone.
        done = {
            n: own[0].number for n, own in self._readers.items() if n in self._gradients and own
        }
        doubtful = sorted(done.keys() - self._right, key=lambda n: (-done[n], -n.number))
        returned = [node for node in doubtful if node in self._returned]
        for node in (*doubtful[:_MOST_GRADIENTS], *returned):
            if found := self._in_its_place(node):
                node, found = self._earliest(node, found)
                return None if self._may_inherit(node, found) else self._wrong(node, found)
        return None


def _has_a_right_result(results: Mapping[Node, Tensor | None], follower: Follower) -> bool:
    faulty = {fault.node for fault in follower.faults}
    return any(theirs is not None and node not in faulty for node, theirs in results.items())


def wrong_gradient(recording: RecordedSteps, follower: Follower) -> WrongGradient | None:
    """None if the original runs no backward pass, or if the fault lies ahead of that."""
    tape = recording.tape
    step = min(recording.wrong & tape.differentiated.keys(), default=None)
    if step is None or any(f.node.number < tape.differentiated[step] for f in follower.faults):
        return None
    forward = {n: t for n, t in recording.results.items() if n.number < tape.differentiated[step]}
    return _Gradients(recording, follower, step).first_wrong(_has_a_right_result(forward, follower))
