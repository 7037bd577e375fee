"""Looks for the change to Python that gives the value which C++ has at a fault."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import combinations, product

import torch
from torch import Tensor

from parity.ports.locate import candidates
from parity.ports.locate.changes import Change, Changed
from parity.ports.locate.follow import Fault
from parity.ports.locate.further_candidates import (
    lost_state,
    one_less,
    other_paddings,
    steps_too_many,
)
from parity.ports.locate.sites import Site
from parity.ports.locate.stream import comparable, distance
from parity.ports.locate.tape import Node, Operation, compute

_MOST_SITES, _STEPS = 60, 10
_AS_GOOD = 1.15  # times the error of the best, within which the simpler change wins
_Kind = Callable[[Node, Operation], Iterable[candidates.Candidate]]


def replayed(fault: Fault, changed: Changed, change: Change) -> dict[Node, Tensor]:
    """Computes the values of a fault's stretch that a change moves.

    It raises if an operation refuses the change.
    """
    both, only = Changed((*changed.changes, change)), Changed((change,))
    values: dict[Node, Tensor] = {}
    for node in fault.stretch:
        if only.reaches(node.operation) or any(given in values for given in node.inputs):
            values[node] = compute(node, lambda n: values.get(n, fault.inputs[n]), both.caller)
    if fault.node in values and values[fault.node].shape != fault.own.shape:
        raise ValueError("the change gives another shape")
    return values


def _residual(fault: Fault, changed: Changed, change: Change) -> Tensor | None:
    assert fault.found
    try:
        value = replayed(fault, changed, change)[fault.node]
    except Exception:  # most changes fit only some calls
        return None
    return (value.double() - fault.found.value.double()).nan_to_num(0, 0, 0).flatten()


def error_with(fault: Fault, changed: Changed, change: Change) -> float:
    try:
        value = replayed(fault, changed, change)[fault.node]
    except Exception:
        return math.inf
    return distance(value, fault.found.value) if fault.found else math.inf


class Search:
    """Tries changes at one fault. `numbers` are those that C++ passed to operators nearby."""

    def __init__(
        self, fault: Fault, changed: Changed, numbers: Iterable[float], deadline: float
    ) -> None:
        assert fault.found
        self._fault, self._changed, self._deadline = fault, changed, deadline
        self._numbers = [number for number in dict.fromkeys(numbers) if math.isfinite(number)]
        self._before = fault.found.error
        first = {node.operation.site: node for node in fault.stretch[::-1] if node.operation}
        self._nodes = list(first.items())[:_MOST_SITES][::-1]

    def _error(self, change: Change) -> float:
        is_late = time.thread_time() > self._deadline
        return math.inf if is_late else error_with(self._fault, self._changed, change)

    def _fitted(self, site: Site, family: candidates.Family) -> tuple[int, Change]:
        """Fits a family's number, and returns the count of its digits with the change.

        It runs Gauss-Newton from the best of a coarse scan, and then takes the roundest number that
        is as good.
        """

        def made(number: float) -> Change:
            text, rewrite = family.make(number)
            return Change(text, (site,), rewrite)

        def error(number: float) -> float:
            return self._error(made(number))

        scan = (family.start * factor for factor in (1, 0.5, 2, 0.1, 10, 0.01, 100, 1e-4, 1e4))
        best = min([*self._numbers, *scan], key=error)
        least = error(best)
        steps = _STEPS if best and self._fault.node.eps / 4 < least < math.inf else 0
        for _ in range(steps):
            probe = 0.1 if self._fault.node.eps > 1e-4 else 0.02
            here, there = (
                _residual(self._fault, self._changed, made(best * factor))
                for factor in (1, math.exp(probe))
            )
            if (
                not best
                or here is None
                or there is None
                or not (slope := (there - here) / probe).any()
            ):
                break
            step = float(torch.clamp(-(slope @ here) / (slope @ slope), -3, 3))
            # The value may follow the number's logarithm, or the number itself.
            now, number = min((error(n), n) for n in (best * math.exp(step), best * (1 + step)))
            if not now < 0.97 * least:
                break
            best, least = number, now
        if best not in self._numbers and least < self._before / 2:
            rounded = (0, *(float(f"{best:.{digits}g}") for digits in range(1, 7)))
            bound = max(least * _AS_GOOD, self._fault.node.eps / 2)
            best = next((number for number in rounded if error(number) <= bound), best)
        return len(f"{best:.6e}".partition("e")[0].rstrip("0")), made(best)

    def _of_kinds(
        self, kinds: Iterable[_Kind], nodes: Iterable[tuple[Site, Node]]
    ) -> Iterator[Change]:
        for kind, (site, node) in product(kinds, nodes):
            assert node.operation
            for text, rewrite in kind(node, node.operation):
                yield Change(
                    text, (site,), rewrite, is_for_one_value=kind is candidates.other_settings
                )

    def _of_families(self, families: Callable[[Node], Iterable[candidates.Family]]) -> list[Change]:
        own = ((site, family) for site, node in self._nodes for family in families(node))
        fitted = sorted((self._fitted(*each) for each in own), key=lambda fit: fit[0])
        return [change for _, change in fitted]

    def changes(self) -> Iterator[Change]:
        assert self._fault.found
        # Many changes give nothing but zeros, as a log_softmax of one number does.
        if not comparable(self._fault.found.value).any():
            if not self._fault.found.value.any():
                yield from self._of_kinds(candidates.KINDS[:1], self._nodes)
                yield from self._of_families(candidates.constants)
            return
        apart = (comparable(self._fault.own) - comparable(self._fault.found.value)).abs()
        state = partial(lost_state, wrong=apart > 1e-3 * apart.max())
        yield from self._of_kinds([*candidates.KINDS, one_less, other_paddings], self._nodes)
        # Only the latest call at a site can read a state.
        latest = {node.operation.site: node for node in self._fault.stretch if node.operation}
        yield from self._of_kinds([state], list(latest.items())[-_MOST_SITES:])
        for (site, node), (other, _) in combinations(self._nodes, 2):
            if site.name == other.name:
                for text, rewrite in candidates.paired_candidates(node):
                    yield Change(text, (site, other), rewrite)
        yield from self._of_families(candidates.constants)
        yield from self._of_kinds([steps_too_many], self._nodes)
        yield from self._of_families(candidates.factors)

    def best(self, changes: Iterable[Change], alike: Sequence[Fault]) -> Change | None:
        """Picks a change that leaves only rounding. Faults that are `alike` decide between them."""
        fault, fitting = self._fault, []
        noise = fault.node.eps if fault.node.eps < 1e-4 else 0
        bound = min(max(2 * fault.allowed, 30 * noise), self._before / 2)
        for change in changes:
            if (error := self._error(change)) <= bound:
                others = (error_with(other, self._changed, change) for other in alike[:3])
                fitting.append((error + sum(filter(math.isfinite, others)), change))
                # With 32 bits or more, no other change comes as near by chance.
                if not error or (fault.node.eps < 1e-4 and error <= fault.allowed):
                    break
        least = min((error for error, _ in fitting), default=0)
        return next((c for error, c in fitting if error <= least * _AS_GOOD + noise), None)
