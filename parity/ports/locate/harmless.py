"""Sets aside the differences that a right port has: those that its results are blind to.

A port may drop a bias that a softmax ignores, or apply a factor earlier and undo it later. Such a
difference moves the results far less than a random one of its size does.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import chain, combinations
from typing import Any

import torch
from torch import Tensor

from parity.core.values.tensors import map_leaves
from parity.ports.locate.follow import Fault
from parity.ports.locate.stream import distance
from parity.ports.locate.tape import Caller, Node, Operation, Tape, compute

_NARROW = (torch.float16, torch.bfloat16)
_MOST_KINDS = 4
_BLIND_BELOW = 1 / 3  # of the effect of a random difference


def _widened(value: Any) -> Any:
    if isinstance(value, Tensor) and value.dtype in _NARROW:
        return value.float()
    return torch.float32 if isinstance(value, torch.dtype) and value in _NARROW else value


class _Effects:
    """Runs the tape in 32 bits or more, so that its own rounding hides no effect."""

    def __init__(self, tape: Tape, results: Sequence[Node], caller: Caller) -> None:
        self._tape, self._results, self._caller = tape, results, caller
        self._plain = self._run({})

    def _call(self, operation: Operation, args: Any, kwargs: Any) -> Any:
        if operation.site.name in ("half", "bfloat16"):
            return args[0].float()
        return self._caller(operation, *map_leaves((args, kwargs), _widened))

    def _run(self, shifts: Mapping[Node, Tensor]) -> list[Tensor]:
        values: dict[Node, Tensor] = {}
        for node in self._tape.nodes:
            if node.operation and not node.is_weight:
                values[node] = compute(node, lambda n: values.get(n, n.recorded), self._call)
            if node in shifts:
                values[node] = _widened(values.get(node, node.recorded)) + shifts[node]
        return [values.get(node, node.recorded) for node in self._results]

    def are_blind_to(self, faults: Sequence[Fault]) -> bool:
        shifts = {f.node: _widened(f.found.value) - _widened(f.own) for f in faults if f.found}
        generator = torch.Generator().manual_seed(0)
        scrambled = {
            node: shift * (2 * torch.randint(2, shift.shape, generator=generator).to(shift) - 1)
            for node, shift in shifts.items()
        }
        real, chance = (
            max(map(distance, self._plain, self._run(each))) for each in (shifts, scrambled)
        )
        return real <= _BLIND_BELOW * chance


def harmful(
    faults: Sequence[Fault], tape: Tape, results: Sequence[Node], caller: Caller
) -> list[Fault]:
    kinds: dict[Any, list[Fault]] = defaultdict(list)
    for fault in faults:
        if fault.found and fault.node.eps and fault.own.isfinite().all():
            kinds[fault.node.operation.site if fault.node.operation else None].append(fault)
    harmless: set[Fault] = set()
    with suppress(Exception):  # a tape that cannot run in this way excuses nothing
        effects = _Effects(tape, results, caller) if kinds and results else None
        groups = list(kinds.values())[:_MOST_KINDS]
        for chosen in chain.from_iterable(combinations(groups, n) for n in (1, 2)):
            together = list(chain(*chosen))
            if effects and harmless.isdisjoint(together) and effects.are_blind_to(together):
                harmless.update(together)
    return [fault for fault in faults if fault not in harmless]
