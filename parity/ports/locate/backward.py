"""Names the first step of the backward pass that differs, where the results agree."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import Any

from parity.core.model.mismatch import Blame
from parity.core.model.notes import Hint
from parity.core.model.observation import Outcome
from parity.ports.locate.follow import Follower
from parity.ports.locate.tape import Node, Tape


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


def blame_backward(
    outcome: Outcome, tape: Tape, follower: Follower, lines_of: Callable[[Any], Iterator[str]]
) -> None:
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
