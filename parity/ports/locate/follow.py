"""Runs Python's tape on the values that C++ really had, and finds where C++ leaves it.

A value that C++ has to within rounding is replaced by C++'s, so rounding never adds up. One that
C++ seems to lack proves nothing, since a right port lacks many. It becomes a fault only when a
later value of C++ is explained by another one in its place.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import Any

import torch
from torch import Tensor

from parity.core.values.tensors import map_leaves
from parity.judge.random_rounding import Arithmetic, RandomRounding
from parity.ports.locate.sites import Site
from parity.ports.locate.stream import Found, Seen, Stream, distance, found_as, peak_of
from parity.ports.locate.tape import Caller, Node, Operation, Tape, compute

EPS_OF_16_BITS = torch.finfo(torch.float16).eps
_NEAR = 0.7  # as a share of a value: any farther, and another is as likely its counterpart
_FEWEST_ELEMENTS = 16  # with fewer, 16-bit tensors match by chance
_RERUNS = 3  # runs of a stretch with random rounding
_LOOK_BACK, _MOST_TRIED = 40, 24  # operations; values of C++ in the place of one input
_LOOK_AHEAD = 2000  # operations
_MOST_NEIGHBOURS = 8  # in a deep residual stream, all tensors are near each other
_NEXT_STORED = 4  # tensors
Swaps = Mapping[Node, Found]


@dataclass(eq=False)
class Fault:
    node: Node
    found: Found | None  # what C++ has in its place, if that is known
    own: Tensor  # what Python makes of C++'s inputs
    allowed: float  # the error that rounding could explain
    stretch: list[Node]  # the operations since the last values that agree, which end in `node`
    inputs: dict[Node, Tensor]  # of those
    reader: Node | None  # whose value showed it; None for a result of the call
    comes_later: bool  # C++ has the right value, but goes on with another


class Follower:
    def __init__(
        self, tape: Tape, streams: Mapping[int, Stream], caller: Caller, tolerance: float
    ) -> None:
        self.streams, self._tape, self.caller, self._tolerance = streams, tape, caller, tolerance
        self.faults: list[Fault] = []
        self.matches: dict[Node, Found] = {}
        self.guesses: dict[Node, Found] = {}  # near, but beyond rounding
        self.is_whole = tape.is_whole
        self.trusted: Collection[Node] = ()  # that no other value of C++ is taken for
        self._values: dict[Node, Tensor] = {}  # that are not the recorded ones
        self.stale: set[Node] = set()  # that could not be computed from C++'s values
        self._own: dict[Node, Tensor] = {}  # before a match replaced it
        self._reruns: dict[Node, list[Tensor]] = {}
        self._last_of_site: dict[tuple[int, Site], Node] = {}  # in each step
        self._drifts = [0.0]  # the largest, after each number of escaped values
        for stream in streams.values():
            stream.release()

    def value(self, node: Node) -> Tensor:
        return self._values.get(node, node.recorded)

    @cached_property
    def matched(self) -> set[Seen | None]:
        """The tensors of C++ that stand for Python's, once the whole tape has been followed."""
        return {match.seen for match in self.matches.values()}

    def _is_start(self, node: Node) -> bool:
        return not node.operation or node.is_weight or node in self.matches

    def _back_from(self, node: Node, stops: Callable[[Node], bool], most: int = 0) -> list[Node]:
        """Lists a node and what it was computed from, in order, short of where `stops` holds."""
        found, known = [node], {node}
        for later in found:
            if most and len(found) >= most:
                break
            for given in later.inputs:
                if given not in known and given.operation and not stops(given):
                    found.append(given)
                    known.add(given)
        return sorted(found, key=lambda each: each.number)

    def stretch_to(self, node: Node) -> list[Node]:
        """Lists the operations since the last values that agree.

        A rearranged value matches whatever its order, so it does not end the stretch.
        """
        return self._back_from(node, lambda each: self._is_start(each) and not each.moves)

    def with_layers_before(self, fault: Fault) -> Fault:
        """Extends a fault by the layers before it, whose results C++ may have mixed up."""
        before = [n for n in fault.inputs if n.operation and any(g.is_weight for g in n.inputs)]
        stretch = sorted({*fault.stretch, *before}, key=lambda each: each.number)
        inputs = {given: self.value(given) for each in before for given in each.inputs}
        return replace(fault, stretch=stretch, inputs=inputs | fault.inputs)

    def _drift(self, node: Node) -> float:
        """Returns how far a constant of it may be from C++'s, if it came from an escaped value."""
        if node.is_weight or node.name:
            return 0
        return self._drifts[min(node.escapes, len(self._drifts) - 1)]

    def _note_escapes(self, node: Node) -> None:
        """The tape has the constants of Python's own run, which rounding has led away from C++."""
        for each in self._tape.escaped[len(self._drifts) - 1 : node.escapes]:
            drift = each.eps + distance(each.recorded, self.value(each))
            self._drifts.append(max(self._drifts[-1], min(drift, _NEAR)))

    def _rerun(self, node: Node, run: int) -> Tensor:
        seed = node.number * _RERUNS + run
        generator = torch.Generator().manual_seed(seed)

        def moved(value: Any, width: float) -> Any:
            if type(value) is float:
                return value * (1 + width * (float(torch.rand((), generator=generator)) - 0.5))
            if not (isinstance(value, Tensor) and value.is_floating_point() and width):
                return value
            drawn = torch.rand(value.shape, generator=generator).to(value) - 0.5
            return value * (1 + width * drawn)

        def given(other: Node) -> Any:
            if not other.operation and other not in self.matches:
                return moved(self.value(other), 4 * self._drift(other))
            return self.value(other) if self._is_start(other) else self._reruns[other][run]

        def call(operation: Operation, args: Any, kwargs: Any) -> Any:
            if drift := self._drift(node):
                args, kwargs = map_leaves(
                    (args, kwargs), lambda v: moved(v, 4 * drift) if type(v) is float else v
                )
            with RandomRounding(seed, arithmetic=Arithmetic(node.precision)):
                return self.caller(operation, args, kwargs)

        result = compute(node, given, call)
        # A port may stay in 16 bits where Python widens.
        is_widened = result.is_floating_point() and torch.finfo(result.dtype).eps < node.eps
        return moved(result, node.eps) if is_widened and not node.moves else result

    def _reruns_of(self, node: Node) -> list[Tensor]:
        """Computes a node again, with other rounding errors since the last matches."""
        for each in self._back_from(node, lambda n: self._is_start(n) or n in self._reruns):
            self._reruns[each] = [self._rerun(each, run) for run in range(_RERUNS)]
        return self._reruns[node]

    def _floor(self, node: Node) -> float:
        """Returns the error that one operation may add."""
        return max(node.eps * (0.6 if node.eps >= EPS_OF_16_BITS else 4), self._tolerance)

    def _allowed(self, node: Node, own: Tensor, error: float) -> float:
        """Returns the error that rounding explains, which is measured only if `error` needs it."""
        floor = self._floor(node)
        if node.precision and node.precision.kind == "int8" and own.any():
            # A value that is held in int8 is off by a share of its largest element.
            floor *= max(1, peak_of(own) / 2)
        if not (floor < error < min(3e4 * node.eps, _NEAR) and node.operation):
            return floor
        try:
            noise = [distance(own, rerun) for rerun in self._reruns_of(node)]
        except Exception:  # an operation refuses a moved input
            self.is_whole = False
            return floor
        margin = 1.5 if node.eps >= EPS_OF_16_BITS else 4
        spread = math.sqrt(sum(each**2 for each in noise) / len(noise))
        return max(floor, spread * (margin + 4 / math.sqrt(own.numel())))

    def _nearest(self, node: Node, value: Tensor) -> Found | None:
        is_small = value.numel() < _FEWEST_ELEMENTS and node.eps >= EPS_OF_16_BITS
        if is_small or node.is_weight:
            return None
        return self.streams[node.step].nearest(
            value, is_new=bool(node.operation) and not node.moves
        )

    def _match(self, node: Node, found: Found) -> None:
        self.matches[node] = found
        if found.seen:
            self.streams[node.step].take(found.seen)

    def _with(self, swaps: Swaps, region: Iterable[Node]) -> dict[Node, Tensor]:
        values = {node: found.value for node, found in swaps.items()}
        for node in region:
            if node not in swaps and any(given in values for given in node.inputs):
                values[node] = compute(node, lambda n: values.get(n, self.value(n)), self.caller)
        return values

    def _agrees(self, node: Node) -> bool:
        return node in self.matches and not node.moves

    def _swaps(self, node: Node, region: list[Node], is_lost: bool) -> Iterator[Swaps]:
        """Yields what else C++ may have given this operation, the likeliest first."""
        stream, inputs = self.streams[node.step], {n for each in region for n in each.inputs}
        inputs = {each for each in inputs if not each.is_weight and each.eps}
        earlier = sorted(inputs, key=lambda each: -each.number)
        guessed = [each for each in earlier if each in self.guesses]
        oldest = min((each.number for each in guessed), default=node.number)
        up_to_them = self._back_from(node, lambda n: n in guessed or n.number < oldest)
        last = {n for each in up_to_them for n in each.inputs}
        if len(together := {each: self.guesses[each] for each in guessed if each in last}) > 1:
            yield together
        yield from ({each: self.guesses[each]} for each in guessed)
        matched = {each: self.matches[each] for each in earlier if each in self.matches}
        for each, match in matched.items():
            if match.error and each in self._own:  # C++ may lack it, and have a near one by chance
                yield {each: Found(self._own[each], 0)}
            if each.step != node.step or each.moves or not match.seen:
                continue
            near = (
                n for n in stream.neighbours(match.value, 0.2) if n.position > match.seen.position
            )
            for seen in islice(near, _MOST_NEIGHBOURS):
                yield {each: found_as(match.value, seen.snapshot.tensor(), seen)}
        # C++'s input may be nothing like Python's. A layer with a matrix can tell it among many.
        read = [each for each in node.inputs if each in inputs and not each.name]
        has_matrix = any(each.is_weight and each.recorded.dim() > 1 for each in node.inputs)
        if is_lost and len(read) == 1 and (has_matrix or len(node.inputs) == 1):
            own = [match.seen for each, match in matched.items() if each.step == node.step]
            start = max((seen.position for seen in own if seen), default=-1)
            value = self.value(read[0])
            later = (
                seen
                for seen in stream.after(start, value.numel())
                # Only a matrix notices if the values are in another order. Stores have no shape.
                if has_matrix or seen.snapshot.shape == value.shape or seen.stores is not None
            )
            others = (found_as(value, seen.snapshot.tensor(), seen) for seen in later)
            # Further on, the same operation may come again, on an input of its own.
            most = 1
            if has_matrix:
                most = 2 if self._agrees(read[0]) else _MOST_TRIED
            for other in islice((each for each in others if each.error > self._floor(node)), most):
                yield {read[0]: other}
        if is_lost:
            yield from self._swaps_of_stores(node, region)

    def _swaps_of_stores(self, node: Node, region: list[Node]) -> Iterator[Swaps]:
        """Yields what C++ has stored next after the last values that agree, for the next step.

        A loop stores few of Python's values, so a wrong one may show only much later.
        """
        stream = self.streams[node.step]
        for first in region[:-1]:
            read = [given for given in first.inputs if given.eps and not given.is_weight]
            seen = [self.matches[given].seen for given in read if given in self.matches]
            starts = [each.position for each in seen if each and each.stores is not None]
            if starts and len(starts) == len(read) and not (first.moves or first in self.matches):
                value = self.value(first)
                for later in islice(stream.after(max(starts), value.numel()), _NEXT_STORED):
                    yield {first: found_as(value, later.snapshot.tensor(), later)}

    def _explain(self, node: Node, error: float, is_lost: bool) -> tuple[Tensor, Found] | None:
        """Computes a node from other inputs, and returns that if C++ has it much more nearly."""
        region = self._back_from(node, lambda n: self._is_start(n) and not n.moves, _LOOK_BACK)
        for swaps in self._swaps(node, region, is_lost):
            if any(each in self.trusted for each in swaps):
                continue
            try:
                values = self._with(swaps, region)
            except Exception:  # it refuses those values
                continue
            value = values.get(node)
            if value is None or not (found := self._nearest(node, value)):
                continue
            # It has to be a new and later value, or a near copy would confirm itself.
            given = [swap.seen for each, swap in swaps.items() if each.step == node.step]
            is_new = all(
                found.seen and seen.position < found.seen.position for seen in given if seen
            ) and not any(
                swap.value.numel() == value.numel()
                and distance(value, swap.value.reshape(value.shape)) <= 2 * found.error
                for swap in swaps.values()
            )
            is_flat = bool((value == value.flatten()[0]).all()) and value.numel() > 1
            if is_new and not is_flat and found.error <= min(error / 3, 2 * self._floor(node)):
                for each, swap in swaps.items():
                    self._replace(each, swap, node)
                for each in values.keys() - swaps.keys():
                    self._values[each] = values[each]
                    self.guesses.pop(each, None)
                self._reruns.clear()
                return value, found
        return None

    def _replace(self, node: Node, found: Found | None, reader: Node | None) -> None:
        """Takes `found` as C++'s value of a node, which is a fault unless rounding explains it."""
        own = self._own.get(node, self.value(node))
        error = distance(own, found.value) if found else math.inf
        had_it = self.matches.pop(node, None) is not None and not node.moves
        stretch = self.stretch_to(node)
        if error > (allowed := self._allowed(node, own, error)) and self.stale.isdisjoint(stretch):
            inputs = {given: self.value(given) for each in stretch for given in each.inputs}
            found = found and Found(found.value, error, found.seen, found.is_permuted)
            self.faults.append(Fault(node, found, own, allowed, stretch, inputs, reader, had_it))
        if found and (found.seen or not reader):
            self._match(node, found)
        self._values[node] = found.value if found else own
        self.guesses.pop(node, None)

    def _computed(self, node: Node, is_changed: Callable[[Node], bool]) -> Tensor:
        if is_changed(node) or any(given in self._values for given in node.inputs):
            with suppress(Exception):
                value = self._values[node] = compute(node, self.value, self.caller)
                # Python's control flow was recorded for the other shape.
                self.is_whole &= value.shape == node.recorded.shape
                return value
            self.is_whole = False
            self.stale.add(node)
        return node.recorded

    def _repeated(self, node: Node) -> Found | None:
        """The match of the same call's last value, if this is that again, as a table is."""
        last = self._last_of_site.get((node.step, node.operation.site)) if node.operation else None
        is_table = not node.moves and node.recorded.numel() > 1
        if last and is_table and torch.equal(last.recorded, node.recorded):
            match = self.matches.get(last)
            if match and distance(self.value(node), match.value) <= self._floor(node):
                return found_as(self.value(node), match.value, match.seen, match.is_permuted)
        return None

    def take(self, node: Node, is_changed: Callable[[Node], bool], is_wrong: bool) -> None:
        """Matches the next node. `is_wrong` says that the call is known to differ."""
        self._note_escapes(node)
        own = self._computed(node, is_changed)
        found = self._nearest(node, own)
        error = found.error if found else math.inf
        # An operation may change nothing, or repeat what C++ has computed once.
        if (
            error > self._floor(node)
            and not (node.moves or node.is_weight)
            and own.numel() >= _FEWEST_ELEMENTS
        ):
            again = self.streams[node.step].nearest(own)
            if again and not again.error:
                found, error = again, 0
        if error > self._floor(node) and (repeated := self._repeated(node)):
            found, error = repeated, repeated.error
        agrees = error <= self._allowed(node, own, error)
        explained = None
        if found and node.operation and node.eps and not node.moves:
            # A sum dilutes the fault of a small term, but is the same in any right program.
            is_diluted = node.operation.site.name == "add" and node.eps >= EPS_OF_16_BITS
            if error > (0 if is_diluted else self._floor(node)):
                explained = self._explain(node, error, is_wrong and not agrees)
        if explained:
            (own, found), agrees = explained, True
        if node.operation:
            self._last_of_site[node.step, node.operation.site] = node
        if found and agrees:
            self._match(node, found)
            if found.error:
                self._own[node], self._values[node] = own, found.value
        elif found and error < _NEAR and node.is_in_cpp:
            self._replace(node, found, None)
        elif found and error < _NEAR and not (node.moves and self._is_guessed(node)):
            self.guesses[node] = found

    def _is_guessed(self, node: Node) -> bool:
        moved = self._back_from(node, lambda each: not each.moves, _LOOK_BACK)
        return any(given in self.guesses for each in moved for given in each.inputs)

    def detours(self) -> list[Node]:
        agreeing = self.matches.keys() - {fault.node for fault in self.faults}
        return [fault.node for fault in self.faults if self._rejoins(fault, agreeing)]

    def _rejoins(self, fault: Fault, agreeing: Collection[Node]) -> bool:
        """Says whether C++ only takes another way, and soon has what Python's value leads to."""
        values, later = (
            {fault.node: fault.own},
            self._tape.nodes[fault.node.number + 1 : fault.node.number + _LOOK_AHEAD],
        )
        with suppress(Exception):  # an operation refuses them
            for node in later:
                if len(values) > _LOOK_BACK / 4 or node.step != fault.node.step:
                    break
                if any(given in values for given in node.inputs):
                    values[node] = compute(
                        node, lambda n: values.get(n, self.value(n)), self.caller
                    )
                    is_apart = distance(values[node], self.value(node)) > 3 * self._floor(node)
                    if node.eps and is_apart and not node.moves and node not in agreeing:
                        found = self.streams[node.step].nearest(values[node])
                        if (
                            found
                            and found.error <= 2 * self._floor(node)
                            and values[node].numel() > 3
                        ):
                            return True
        return False

    def as_seen_by(self, fault: Fault) -> Fault:
        """Returns the same fault, at the value that showed it."""
        reader = fault.reader
        assert reader
        stretch = self.stretch_to(reader)
        inputs = {given: self.value(given) for each in stretch for given in each.inputs}
        inputs |= self._with({fault.node: Found(fault.own, 0)}, stretch)
        own, match = inputs.get(reader, self.value(reader)), self.matches[reader]
        found = Found(match.value, distance(own, match.value), match.seen)
        return Fault(reader, found, own, 2 * self._floor(reader), stretch, inputs, None, False)

    def take_result(self, node: Node, theirs: Tensor | None) -> None:
        """Matches a result of the call.

        `theirs` is what C++ returned for it, if that has its shape.
        """
        if theirs is None or theirs.shape != self.value(node).shape:
            self._replace(node, None, None)
        elif (found := found_as(self.value(node), theirs, None)).error:
            # If following has led away from C++'s result, some value was taken for another.
            if node.recorded.shape == theirs.shape:
                self.is_whole &= found.error <= 2 * distance(node.recorded, theirs) + node.eps
            near = self.streams[node.step].nearest(theirs)
            seen = near.seen if near and near.error <= node.eps else None
            self._replace(node, Found(found.value, found.error, seen), None)
