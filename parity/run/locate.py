"""Runs the steps of a port again, recorded on both sides, to find where it goes wrong."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace

import torch

from parity.judge.doubt import Doubts, plainly
from parity.locate.blame import blame, is_of_result
from parity.locate.causes import Recording, causes_in
from parity.locate.changes import Changed
from parity.locate.stream import Stream
from parity.locate.tape import Node, Tape
from parity.model.case import Case, Trial
from parity.model.observation import CONSTRUCTION, Observation
from parity.run.replay import python_side
from parity.sides.giving import giving_weights
from parity.sides.link import WeightLink
from parity.sides.original import Original
from parity.sides.side import Backend, HoldsWeights, Records, Side
from parity.values.snapshot import Snapshot
from parity.values.tensors import leaves_in

_MOST_CALLS = 5  # of a function, or of a module in one mode
_MOST_OF_A_TRACE = 64
_SECONDS_OF_SEARCH = 20
_WIDE = 5e-4  # a budget, as a share of a value, that only 16 bits need


def _results(seen: Observation) -> list[Snapshot]:
    return [*leaves_in(seen.output, Snapshot), *seen.arguments]


def _paired_results(
    nodes: Sequence[Node], python: Observation, cpp: Observation
) -> Iterator[tuple[Node, torch.Tensor | None]]:
    """The node of each result, which is the last one with its contents."""
    ours, theirs = _results(python), _results(cpp)
    for place, snapshot in enumerate(ours):
        other = theirs[place] if len(ours) == len(theirs) else None
        form = snapshot.shape, snapshot.dtype
        alike = (n for n in nodes[::-1] if (n.recorded.shape, n.recorded.dtype) == form)
        node = next((n for n in alike if Snapshot.of(n.recorded, may_spool=True) == snapshot), None)
        if node and node.operation:
            yield node, other.tensor() if other and other.shape == snapshot.shape else None


def _record(
    case: Case, trial: Trial, backend: Backend, cpp: Side, doubts: Doubts, steps: Sequence[int]
) -> Recording | None:
    assert isinstance(cpp, Records)
    tape, streams, results = Tape(backend.device), {}, dict[Node, torch.Tensor | None]()
    wrong = frozenset(
        n for n in steps if n in doubts and any(map(is_of_result, doubts[n].mismatches))
    )
    python = python_side(
        case,
        replace(trial, altered=None),
        backend.device,
        lambda index: tape.watching(index, python.subject) if index in steps else plainly(index),
    )
    with closing(python), closing(cpp), closing(tape):
        if isinstance(python, Original) and isinstance(cpp, HoldsWeights):
            python.construct()
            with giving_weights(case, python.subject, cpp):
                built = cpp.construct()
            if not isinstance(built, Observation) or built.raised:
                return None
            WeightLink(case, python, cpp)
        for index in range(steps[-1] + 1):
            arguments, start = python.arguments(index), len(tape.nodes)
            like = doubts[index].cpp if index in doubts else None
            ours = python.step(index, arguments, like, backward=False)
            nodes = tape.nodes[start:]
            # A table or a cache is first seen when it is read.
            read = {given for node in nodes for given in (node, *node.inputs)}
            sizes = {node.recorded.numel() for node in read if not node.is_weight} - {0}
            theirs = cpp.recorded_step(index, arguments, sorted(sizes))
            if not (isinstance(ours, Observation) and isinstance(theirs, Observation)):
                return None
            streams[index] = Stream(theirs.operators)
            own = dict(_paired_results(nodes, ours, theirs))
            results |= own or dict.fromkeys([n for n in tape.escaped if n.step == index][-1:])
    return Recording(tape, streams, results, wrong, case.checks.rtol or 0)


@dataclass
class Locator:
    """Of one case, whose calls share its time."""

    trials_left: int = _MOST_CALLS

    def _steps(self, trial: Trial, doubts: Doubts) -> list[int]:
        """Those that differ. Failing that, those whose 16-bit rounding could hide a fault."""
        calls = {index: doubts[index] for index in sorted(doubts) if index != CONSTRUCTION}
        steps = [n for n, outcome in calls.items() if any(map(is_of_result, outcome.mismatches))]
        if steps and trial.is_trace:
            return list(range(max(0, steps[0] + 1 - _MOST_OF_A_TRACE), steps[0] + 1))
        steps = steps or [n for n, o in calls.items() if o.hidden.get("value", 0) > _WIDE]
        if steps and trial.is_trace:
            return list(range(max(steps[0] + 1, min(steps[-1] + 1, _MOST_CALLS))))[
                :_MOST_OF_A_TRACE
            ]
        modes = {trial.steps[index].mode for index in steps}
        of_modes = ([n for n in steps if trial.steps[n].mode == mode] for mode in modes)
        return sorted(index for own in of_modes for index in own[:_MOST_CALLS])

    def locate(self, case: Case, trial: Trial, backend: Backend, doubts: Doubts) -> None:
        cpp, steps = backend.side(case, trial), self._steps(trial, doubts)
        is_wrong = any(is_of_result(m) for outcome in doubts.values() for m in outcome.mismatches)
        # A changed original is only being judged, and is known to fail if its results do.
        if trial.is_sweep or not (steps and self.trials_left) or (trial.altered and is_wrong):
            return
        self.trials_left -= 1
        if isinstance(cpp, Records) and (
            recording := _record(case, trial, backend, cpp, doubts, steps)
        ):
            changed = trial.altered if isinstance(trial.altered, Changed) else Changed()
            follower, causes = causes_in(
                recording, changed, _SECONDS_OF_SEARCH * (not trial.altered)
            )
            blame(doubts, recording.tape, follower, causes, cpp.line_of, trial.is_trace)
