"""Marks the layers that stand out in a port of lower precision, such as a quantized model."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from statistics import median

from parity.core.model.notes import Aside, Doubt
from parity.core.model.observation import Outcome
from parity.core.model.result import Layer

_FEWEST_PEERS, _TIMES_THE_USUAL = 3, 5


def _marked(layers: Sequence[Layer], expected: float) -> list[Layer]:
    """Beyond the expected error, or near it and far beyond that of the layers of its type."""
    peers: dict[str, list[float]] = defaultdict(list)
    for layer in layers:
        if layer.error is not None:
            peers[layer.type].append(layer.error)

    def stands_out(layer: Layer) -> bool:
        own = peers[layer.type]
        usual = median(own) if len(own) >= _FEWEST_PEERS else expected
        return (layer.error or 0) > min(expected, max(_TIMES_THE_USUAL * usual, expected / 2))

    return [replace(layer, standing="outlier") if stands_out(layer) else layer for layer in layers]


def report_layers(outcome: Outcome, layers: Sequence[Layer], expected: float) -> None:
    """Adds the layers to a call that is within the user's tolerances, with a doubt for outliers."""
    if not (errors := [layer.error for layer in layers if layer.error is not None]):
        return
    outcome.layers = tuple(_marked(layers, expected))
    outcome.notes += (
        Aside.LOCAL_ERRORS(count=len(errors), median=median(errors), most=max(errors)),
    )
    if outliers := [layer for layer in outcome.layers if layer.standing == "outlier"]:
        outliers.sort(key=lambda layer: layer.finished)
        names = tuple(f"{layer.name or layer.type} ({layer.error:.1g})" for layer in outliers)
        outcome.notes += (Doubt.OUTLYING_LAYERS(names=names),)
