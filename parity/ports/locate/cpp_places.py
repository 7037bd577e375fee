"""Turns the call stacks of C++ into the line of a fault, or into the stretch that it lies in."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Set
from dataclasses import dataclass
from typing import Any

from parity.ports.locate.stored_lines import Span
from parity.ports.locate.stores import Place

LinesOf = Callable[[Any], Iterator[str]]


def short(line: str) -> str:
    return line.rpartition("/")[2]


@dataclass(frozen=True)
class CppPlace:
    line: str = ""
    caller: str = ""
    is_shared: bool = False  # its function is known to have other callers too
    stretch: str = ""  # in words, where no line is sure

    def remarks(self, needs_caller: bool) -> list[str]:
        # The line may lie in a helper that is right, and is given the wrong thing.
        if self.caller and (needs_caller or self.is_shared):
            return [f"C++'s line is called from {short(self.caller)}"]
        return [self.stretch] if self.stretch else []

    def __str__(self) -> str:
        return short(self.line) + (f" (called from {short(self.caller)})" if self.caller else "")


def place_at(stack: Any, lines_of: LinesOf) -> CppPlace:
    lines = lines_of(stack)
    line = next(lines, "")
    return CppPlace(line, next((other for other in lines if other != line), ""))


def _stretch(first: CppPlace, last: CppPlace) -> CppPlace:
    return CppPlace(stretch=f"in C++, it lies in the stretch from {first} to {last}")


def place_between(first_stack: Any, last_stack: Any, lines_of: LinesOf) -> CppPlace:
    """For a fault in one of the operators from the first to the last."""
    first, last = place_at(first_stack, lines_of), place_at(last_stack, lines_of)
    return _stretch(first, last) if first.line and last.line not in ("", first.line) else first


def _callers_in(span: Span) -> Mapping[Any, Set[str]]:
    """Lists the callers of each inner part of a call stack. A recursion has thousands of those."""
    callers = defaultdict(set)
    for stack in (place.stack for place in span.stores.places if place.width):
        for depth in range(1, len(stack) + 1):
            callers[stack[:depth]].add(stack[depth] if depth < len(stack) else "")
    return callers


def _of_stores(place: Place, callers: Mapping[Any, Set[str]], lines_of: LinesOf) -> CppPlace:
    """The caller is the innermost one that sets this use of the line apart from its others."""
    if not place.width:
        return place_at(place.stack, lines_of)
    own = place.stack
    for depth in range(1, len(own)):
        if len(callers[own[:depth]]) > 1 and own[depth] != own[0]:
            return CppPlace(own[0], own[depth], is_shared=True)
    return CppPlace(own[0])


def place_of_span(span: Span, lines_of: LinesOf) -> CppPlace:
    callers = _callers_in(span)
    places = [_of_stores(each, callers, lines_of) for each in (*span.doubtful, span.wrong) if each]
    if not (places and places[0].line and places[-1].line):
        return CppPlace()
    if not span.wrong:
        return CppPlace(stretch=f"in C++, the first values that Python lacks are at {places[0]}")
    first = next((place for place in places if place != places[-1]), None)
    if not first:
        return places[-1]
    return _stretch(first, places[-1])
