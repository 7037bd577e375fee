"""Marks the layers that stand out in a port of lower precision, such as a quantized model."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from statistics import median

from parity.core.model.observation import Outcome
from parity.core.model.result import Layer

_FEWEST_PEERS, _TIMES_THE_USUAL, _SHOWN = 3, 5, 3


def _marked(layers: Sequence[Layer], expected: float) -> list[Layer]:
    """Beyond the expected error, or near it and far beyond that of the layers of its type."""
    peers: dict[str, list[float]] = defaultdict(list)
    for layer in layers:
        peers[layer.type] += [layer.error] if layer.error is not None else []

    def stands_out(layer: Layer) -> bool:
        own = peers[layer.type]
        usual = median(own) if len(own) >= _FEWEST_PEERS else expected
        return (layer.error or 0) > min(expected, max(_TIMES_THE_USUAL * usual, expected / 2))

    return [replace(layer, standing="outlier") if stands_out(layer) else layer for layer in layers]


def report_layers(outcome: Outcome, layers: Sequence[Layer], expected: float) -> None:
    """For a call that is within the user's tolerances, which stay the only judge."""
    if not (errors := [layer.error for layer in layers if layer.error is not None]):
        return
    outcome.layers = tuple(_marked(layers, expected))
    sizes = f"a median of {median(errors):.1g} and at most {max(errors):.1g}"
    outcome.notes += (f"the local errors of {len(errors)} layers have {sizes}",)
    if outliers := [layer for layer in outcome.layers if layer.standing == "outlier"]:
        first = sorted(outliers, key=lambda layer: layer.finished)[:_SHOWN]
        named = ", ".join(f"{layer.name or layer.type} ({layer.error:.1g})" for layer in first)
        more = f" and {len(outliers) - _SHOWN} more" * (len(outliers) > _SHOWN)
        outcome.caveats += (f"the local error stands out in {named}{more}",)
