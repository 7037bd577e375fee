"""Runs the steps of a port's module again, recorded on both sides, to find the layer at fault."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import closing, suppress

import torch

from parity.judge.doubt import Doubts
from parity.judge.random_rounding import RandomRounding
from parity.locate.layer_calls import LayerCalls
from parity.locate.layers import blame_layer, is_of_output
from parity.model.errors import CaseError
from parity.model.observation import Observation
from parity.run.replay import Replayer
from parity.sides.link import WeightLink
from parity.sides.original import Original
from parity.sides.side import Backend, HoldsWeights, Records
from parity.values.tensors import tensors_in
from parity.values.wire import Arguments

_MOST_LOCATED = 5  # calls of one mode


def _record(original: Original, device: str, index: int, arguments: Arguments) -> LayerCalls:
    assert original.module is not None
    calls = LayerCalls(device)
    with calls.watching(original.module):
        original.step(index, arguments, backward=False)
    return calls


def _rounded_otherwise(replayer: Replayer, wanted: Sequence[int]) -> dict[int, list[torch.Tensor]]:
    """The outputs of the layers under random rounding, which show how far a right port's may be."""
    case, trial, device, rounding = (
        replayer.case,
        replayer.trial,
        replayer.device,
        RandomRounding(0),
    )
    found = {}
    original = Original(case, trial, device, rounding.around, 0, replayer.weights)
    with closing(original), suppress(CaseError):
        original.construct()
        for index in range(wanted[-1] + 1):
            calls = _record(original, device, index, original.arguments(index))
            found[index] = [output.value for output in calls.outputs if index in wanted]
    return found


def locate_layers(replayer: Replayer, backend: Backend, doubts: Doubts) -> None:
    case, trial = replayer.case, replayer.trial
    differing = [n for n, o in doubts.items() if o.step and any(map(is_of_output, o.mismatches))]
    wanted = sorted(
        index
        for mode in {step.mode for step in trial.steps}
        for index in [n for n in differing if trial.steps[n].mode == mode][:_MOST_LOCATED]
    )
    python, cpp = Original(case, trial, backend.device), backend.side(case, trial)
    if not (wanted and isinstance(cpp, Records) and isinstance(cpp, HoldsWeights)):
        return
    others = _rounded_otherwise(replayer, wanted)
    with closing(python), closing(cpp):
        python.construct()
        built = cpp.construct()
        if python.module is None or not isinstance(built, Observation) or built.raised:
            return
        WeightLink(case, python, cpp)
        for index in range(wanted[-1] + 1):
            arguments = python.arguments(index)
            calls = _record(python, backend.device, index, arguments)
            values = [
                (output.value, output.call.args[:1], list(output.draws))
                for output in calls.outputs
                if index in wanted
            ]
            sizes = list({tensor.numel() for tensor in tensors_in(values)} - {0})
            seen = cpp.recorded_step(index, arguments, sizes)
            if not isinstance(seen, Observation):
                return
            if index in wanted and calls.calls:
                blame_layer(doubts[index], calls, others.get(index, []), seen, case.checks)
