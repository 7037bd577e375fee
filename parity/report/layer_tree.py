"""The calls of a module's layers as a tree, each with its local error."""

from collections.abc import Sequence
from itertools import groupby

from parity.core.model.result import Layer

_WHOLE_UP_TO, _LONGEST_RUN = 12, 3  # lines
_WORDS = {
    "agrees": "agrees",
    "other_layout": "agrees, in another layout",
    "not_seen": "not seen in C++: fused, or not needed",
    "first": "<-- the first layer that differs",
    "differs": "differs",
    "outlier": "stands out",
}


def _row(layer: Layer, depth: int) -> tuple[str, str, str]:
    error = ""
    if layer.error is not None:
        error = f"{layer.error:.0e}" if layer.error else "0"
    name = f"{layer.name} ({layer.type})" if layer.name else layer.type
    return "  " * depth + name, error, _WORDS[layer.standing]


def _folded(run: Sequence[Layer]) -> str:
    if run[0].standing in ("first", "differs"):
        return f"{len(run)} layers differ"
    unseen = sum(layer.standing == "not_seen" for layer in run)
    if not unseen:
        return f"{len(run)} layers agree"
    return f"{len(run)} layers, of which C++ shows {len(run) - unseen}, with no fault"


def layer_tree(layers: Sequence[Layer]) -> str:
    """Draws the tree. A large one is unfolded only on the way to the first layer that differs."""
    blamed = next((f"{layer.name}." for layer in layers if layer.standing == "first"), "")
    called, is_large = {layer.name for layer in layers}, len(layers) > _WHOLE_UP_TO
    shown = []
    for layer in layers:
        parts = layer.name.split(".")
        # A ModuleList is never called, so its items stand under the nearest module that is.
        above = [n for count in range(1, len(parts)) if (n := ".".join(parts[:count])) in called]
        if not (is_large and above) or blamed.startswith(f"{above[-1]}."):
            shown.append((layer, len(above) + 1 if layer.name else 0))

    def fold_key(item: tuple[Layer, int]) -> tuple[object, ...]:
        """Neighbours with one key share a row. A layer on the way to the fault has its own."""
        layer, depth = item
        is_on_the_way = blamed.startswith(f"{layer.name}.")
        return depth, layer.standing in ("first", "differs"), is_on_the_way and id(layer)

    rows = []
    for _, group in groupby(shown, fold_key):
        if len(run := list(group)) < _LONGEST_RUN or not is_large:
            rows += [_row(*item) for item in run]
        else:
            names = f"{'  ' * run[0][1]}{run[0][0].name} to {run[-1][0].name}"
            rows.append((names, "", _folded([layer for layer, _ in run])))
    width = max(len(name) for name, _, _ in rows)
    return "\n".join(f"{name:<{width}}  {error:>5}  {words}" for name, error, words in rows)
