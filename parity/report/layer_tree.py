"""The calls of a module's layers as a tree, each with its error."""

from collections.abc import Sequence

from parity.model.result import Layer

_WHOLE_UP_TO = 60  # lines
_WORDS = {
    "agrees": "agrees",
    "other_layout": "agrees, in another layout",
    "not_seen": "not seen in C++: fused, or not needed",
    "first": "<-- the first layer that differs",
    "differs": "differs",
}


def layer_tree(layers: Sequence[Layer]) -> str:
    """A large tree is unfolded only along the way to the first layer that differs."""
    blamed = next((f"{layer.name}." for layer in layers if layer.standing == "first"), "")
    called = {layer.name for layer in layers}
    rows = []
    for layer in layers:
        parts = layer.name.split(".")
        # A ModuleList is never called, so its items stand under the nearest module that is.
        above = [n for count in range(1, len(parts)) if (n := ".".join(parts[:count])) in called]
        if len(layers) > _WHOLE_UP_TO and above and not blamed.startswith(f"{above[-1]}."):
            continue
        indent = "  " * (len(above) + bool(layer.name))
        error = "" if layer.error is None else f"{layer.error:.0e}" if layer.error else "0"
        rows.append(
            (
                f"{indent}{layer.name} ({layer.type})" if layer.name else layer.type,
                error,
                _WORDS[layer.standing],
            )
        )
    width = max(len(name) for name, _, _ in rows)
    return "\n".join(f"{name:<{width}}  {error:>5}  {words}" for name, error, words in rows)
