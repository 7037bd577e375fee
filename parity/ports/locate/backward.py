"""Names the first step of a backward pass that differs, be it autograd's or written by hand."""

from __future__ import annotations

import math

from parity.core.model.mismatch import Blame
from parity.core.model.notes import Hint
from parity.core.model.observation import Outcome
from parity.judge.doubt import Doubts
from parity.ports.locate.blame import (
    is_of_result,
    layer_around,
    standings,
)
from parity.ports.locate.causes import RecordedSteps
from parity.ports.locate.cpp_places import CppPlace, LinesOf, place_at, place_of_span
from parity.ports.locate.follow import Follower
from parity.ports.locate.own_backward import WrongGradient
from parity.ports.locate.sites import LayerCall
from parity.ports.locate.tape import Node, Tape
from parity.ports.locate.unseen import is_glue

_MOST_NAMED = 3


def _first_reader(tape: Tape, follower: Follower, step: int) -> Node | None:
    """If C++ has a value, it has that value's gradient too. The last that it lacks went wrong in an
    operation that reads the value.
    """
    nodes = [node for node in tape.nodes if node.step == step]
    for node in nodes[::-1]:
        is_shared = node in follower.matches or node.is_weight
        if node.gradient is None or not is_shared or node.moves or not node.gradient.any():
            continue
        found = follower.streams[step].nearest(node.gradient)
        if not found or found.error > math.sqrt(node.eps):
            readers = (n for n in nodes[::-1] if node in n.inputs and n.gradient is not None)
            return next(readers, node if node.operation else None)
    return None


def blame_backward(outcome: Outcome, tape: Tape, follower: Follower, lines_of: LinesOf) -> None:
    reader = _first_reader(tape, follower, outcome.index)
    if not (reader and reader.operation):
        return
    layer, match = reader.operation.layer, follower.matches.get(reader)
    place = f", in {layer.name} ({layer.type})" if layer and layer.name else ""
    hint = f"the first backward step that differs is that of {reader.operation.site.name}{place}"
    wrong = next(mismatch for mismatch in outcome.mismatches if mismatch.is_of_gradient)
    cpp_line = next(lines_of(match.seen.stack), "") if match and match.seen else ""
    blame = Blame("", "", reader.operation.site.line, cpp_line)
    outcome.findings.describe(wrong, Hint.LOCATED(text=hint), blame=blame)


def _in_cpp(wrong: WrongGradient, lines_of: LinesOf) -> CppPlace:
    seen = wrong.found.seen
    if seen and seen.stores is None and not is_glue(seen):
        return place_at(seen.stack, lines_of)
    return place_of_span(wrong.span, lines_of) if wrong.span else CppPlace()


def blame_gradient(
    doubts: Doubts,
    recording: RecordedSteps,
    follower: Follower,
    wrong: WrongGradient,
    lines_of: LinesOf,
    is_trace: bool,
) -> None:
    """Lays the results of a call on the first wrong step of the backward pass that it runs."""
    outcome, layer, in_cpp = doubts[wrong.step], layer_around(wrong.steps), _in_cpp(wrong, lines_of)
    sites = [step.operation.site for step in wrong.steps if step.operation]
    names = list(dict.fromkeys(site.name for site in sites))
    which = " or ".join(names) if len(names) <= _MOST_NAMED else f"one of {len(sites)} operations"
    kind = f" ({layer.type})" if layer else ""
    reason = f"the first backward step that differs is that of {which}{kind}"
    places = [f"calls[{wrong.step}]" if is_trace else "", layer.name if layer else ""]
    blame = Blame(
        ".".join(filter(None, places)),
        "; ".join([reason, *in_cpp.remarks(needs_caller=True)]),
        sites[0].line,
        in_cpp.line,
    )
    results = list(filter(is_of_result, outcome.mismatches))
    spoiled = (
        m for pair in wrong.results for m in results if m.path[: len(pair.path)] == pair.path
    )
    first = next(spoiled, results[0])
    outcome.findings.describe(first, blame=blame)
    blamed: dict[LayerCall, float | None] = {layer: wrong.found.error} if layer else {}
    calls = recording.tape.layers[wrong.steps[0].step]
    # Of the layers that come later in the backward pass, only the outputs are known to agree.
    on_the_way = (call for call in calls if layer and call in layer.lineage())
    outcome.layers = standings(on_the_way, follower, blamed)
