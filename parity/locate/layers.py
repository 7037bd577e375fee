"""Names the first layer of a Python module whose output its port does not reproduce."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

import torch
from torch.nn.modules.dropout import _DropoutNd

from parity.locate.hints import MODE_REMEDY, dropout_rate_hint, hints_for
from parity.locate.layer_calls import LayerCall, LayerCalls, Output
from parity.locate.matching import Match, Operators, Target
from parity.model.case import Checks
from parity.model.mismatch import Blame, Mismatch, Raised
from parity.model.observation import Observation, Outcome
from parity.model.result import Layer, Standing
from parity.values.snapshot import Snapshot
from parity.values.tensors import leaves_in, tensors_in


def _match(
    output: Output, other: torch.Tensor | None, operators: Operators, checks: Checks
) -> Match:
    target = Target(output.value, other, checks)
    match = operators.find(target)
    # In eval mode its output is its input, which C++ has even if it goes on to drop from it.
    is_dropout = isinstance(output.call.module, _DropoutNd)
    if is_dropout and match.seen and operators.dropout_after(match.seen):
        return Match("none", None)
    if match.kind == "reordered":
        # A layer that only moves values would match its own input.
        given = (t for t in tensors_in(output.call.args) if t.numel() == target.numel)
        if any(
            torch.equal(t.flatten().sort()[0], output.value.flatten().sort()[0])
            for t in given
            if t.dtype == output.value.dtype and not t.is_complex()
        ):
            return Match("none", None)
    return match


def _cleared(outputs: Sequence[Output], matches: Mapping[Output, Match]) -> set[Output]:
    """The outputs that C++ must have in some form, because what depends on them matches again."""
    cleared: set[Output] = set()
    for output in reversed(outputs):
        is_constant = (
            bool((output.value == output.value.flatten()[0]).all()) and output.value.numel() > 1
        )
        if output in cleared or (matches[output].kind != "none" and not is_constant):
            cleared |= output.sources
    return cleared


def _suspects(
    calls: LayerCalls, matches: Mapping[Output, Match], wrong: set[Output]
) -> list[Output]:
    """The outputs that lead to a wrong one with no match between, in order of completion."""
    cleared = _cleared(calls.outputs, matches)
    reached = set(wrong)
    for output in reversed(calls.outputs):
        if output in reached:
            reached |= {
                source for source in output.sources if matches[source].kind == "none"
            } - cleared
    return [output for output in calls.outputs if output in reached]


def _layer(call: LayerCall, matches: Mapping[Output, Match], suspects: Sequence[Output]) -> Layer:
    own = [output for output in call.outputs if output in suspects] or call.outputs[:1]
    match = matches[own[0]] if own else Match("none")
    standings: dict[str, Standing] = {
        "same": "agrees",
        "reordered": "other_layout",
        "none": "not_seen",
    }
    standing = standings[match.kind]
    if own and own[0] in suspects:
        standing = "first" if own[0] is suspects[0] else "differs"
    return Layer(call.name, type(call.module).__name__, standing, match.error, call.finished)


def blame_layer(
    outcome: Outcome,
    calls: LayerCalls,
    others: Sequence[torch.Tensor],
    cpp: Observation,
    checks: Checks,
) -> None:
    """`others` holds the layers' outputs under random rounding, and `cpp` what it recorded."""
    root, operators = calls.calls[0], Operators(cpp.operators)
    moved = others if len(others) == len(calls.outputs) else [None] * len(calls.outputs)
    matches = {
        o: _match(o, other, operators, checks)
        for o, other in zip(calls.outputs, moved, strict=True)
    }
    # The top module answers for what C++ returns, not for what it computed on the way.
    returned = Operators(("", snapshot) for snapshot in leaves_in(cpp.output, Snapshot))
    for output in root.outputs:
        other = moved[calls.outputs.index(output)]
        match = returned.find(Target(output.value, other, checks))
        matches[output] = match if match.kind == "same" else Match("none", match.error)
    wrong = {o for o in root.outputs if matches[o].kind == "none"}
    if not (suspects := _suspects(calls, matches, wrong) or root.outputs[:1]):
        return

    first, call = suspects[0], suspects[0].call
    if call is root:
        lines = ["every layer agrees, so the fault is in the module's own code"] * (
            len(calls.calls) > 1
        )
    else:
        repeats = [other for other in calls.calls if other.module is call.module]
        which = f", in its call {repeats.index(call) + 1} of {len(repeats)}" * (len(repeats) > 1)
        has_children = any(other.parent is call for other in calls.calls)
        own_code = "; its children agree, so the fault is in its own code" * has_children
        lines = [f"the first layer that differs ({type(call.module).__name__}{which}){own_code}"]
    hints = list(hints_for(first, operators)) if call is not root else []
    if cpp.drew and not outcome.python.drew:
        hints.append(f"only C++ draws random numbers, as dropout does in train mode: {MODE_REMEDY}")
    position, mismatch = next((n, m) for n, m in enumerate(outcome.mismatches) if is_of_output(m))
    blame, hints = Blame(call.name, "".join(lines)), [*mismatch.hints, *hints]
    outcome.mismatches[position] = replace(mismatch, blame=blame, hints=tuple(hints))
    outcome.layers = tuple(_layer(each, matches, suspects) for each in calls.calls)
    has_same_draws = all(
        operators.find(Target(d, None, checks)).kind == "same" for d in first.draws
    )
    outcome.is_explained = has_same_draws or bool(dropout_rate_hint(first, operators))


def is_of_output(mismatch: Mismatch) -> bool:
    is_refused = isinstance(mismatch.fact, Raised) and mismatch.fact.side == "C++"
    return mismatch.aspect == "output" or (is_refused and not mismatch.where)
