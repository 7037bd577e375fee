"""The changes that stand for a port which takes one weight for another."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from torch import Tensor

from parity.core.values.tensors import map_leaves
from parity.ports.locate.changes import Change, Rewrite, TorchCall
from parity.ports.locate.tape import Node, Tape


def _identity(tensor: Tensor) -> tuple[Any, ...]:
    """Identifies a weight by its contents, since each run builds the model anew."""
    flat = tensor.detach().reshape(-1)
    return tensor.shape, *flat[:: len(flat) // 16 + 1].tolist()


def _replacing(others: Mapping[tuple[Any, ...], Tensor]) -> Rewrite:
    shapes = {identity[0] for identity in others}

    def other(value: Any) -> Any:
        if isinstance(value, Tensor) and value.shape in shapes:
            return found.to(value) if (found := others.get(_identity(value))) is not None else value
        return value

    def rewrite(call: TorchCall, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        return call(*map_leaves((tuple(args), dict(kwargs)), other))

    return rewrite


def _endings(name: str, other: str) -> tuple[str, str] | None:
    """Returns the two names from where they diverge, if they lie in one block."""
    ours, theirs = name.split("."), other.split(".")
    shared = next((n for n, (a, b) in enumerate(zip(ours, theirs, strict=False)) if a != b), None)
    if shared is None or max(len(ours), len(theirs)) - shared > 2:
        return None
    return ".".join(ours[shared:]), ".".join(theirs[shared:])


def mixed_up_weights(tape: Tape, stretch: Sequence[Node]) -> Iterator[Change]:
    """Yields changes that exchange two weights, each in every block that has both."""
    named = {node.name: node.recorded for node in tape.nodes if node.name}
    read = dict.fromkeys(given.name for node in stretch for given in node.inputs if given.name)
    for name in read:
        alike = (other for other in named if named[other].shape == named[name].shape)
        for ours, theirs in filter(None, (_endings(name, other) for other in alike)):
            blocks = (n.removesuffix(ours) for n in named if f".{n}".endswith(f".{ours}"))
            pairs = {block + ours: block + theirs for block in blocks if block + theirs in named}
            both = pairs | {new: old for old, new in pairs.items()}
            for text, chosen in (
                (f"C++ has `{ours}` and `{theirs}` swapped.", both),
                (f"C++ uses `{theirs}` in the place of `{ours}`.", pairs),
            ):
                readers = (n for n in tape.nodes if any(g.name in chosen for g in n.inputs))
                sites = tuple(dict.fromkeys(n.operation.site for n in readers if n.operation))
                others = {_identity(named[old]): named[new] for old, new in chosen.items()}
                yield Change(text, sites, _replacing(others))
