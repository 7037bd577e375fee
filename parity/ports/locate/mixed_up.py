"""The changes that stand for a port which takes one weight for another, or has another table."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from itertools import chain
from typing import Any

import torch
from torch import Tensor

from parity.core.values.tensors import is_inexact, map_leaves
from parity.ports.locate.changes import Change, Rewrite, TorchCall
from parity.ports.locate.tape import Node, Tape

_NUMBER = re.compile(r"(?<![^.])\d+(?![^.])")  # of a layer
_MOST_OTHERS = 32
# A table is made before the call, so its base cannot be fitted on the tape.
_BASES = 1e2, 1e3, 1e4, 2e4, 2.5e4, 5e4, 1e5, 1.5e5, 1.6e5, 5e5, 1e6, 2e6, 5e6, 1e7
Named = Mapping[str, Tensor]
Names = Mapping[str, str]  # for each weight, the one that takes its place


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


def _with_weights(text: str, tape: Tape, others: Mapping[str, Tensor]) -> Change:
    """The change that puts other values in the place of the weights of these names."""
    readers = (node for node in tape.nodes if any(given.name in others for given in node.inputs))
    sites = tuple(dict.fromkeys(node.operation.site for node in readers if node.operation))
    known = {_identity(n.recorded): others[n.name] for n in tape.nodes if n.name in others}
    return Change(text, sites, _replacing(known))


def _within_blocks(
    name: str, alike: Sequence[str], named: Named, suspect: Set[str]
) -> Iterator[tuple[str, Names]]:
    """Exchanges two weights, each in every block that has both."""
    for ours, theirs in filter(None, (_endings(name, other) for other in alike)):
        blocks = (n.removesuffix(ours) for n in named if f".{n}".endswith(f".{ours}"))
        pairs = {block + ours: block + theirs for block in blocks if block + theirs in named}
        both = pairs | {new: old for old, new in pairs.items()}
        if not suspect.isdisjoint(pairs.values()):
            yield f"C++ has `{ours}` and `{theirs}` swapped.", both
        yield f"C++ uses `{theirs}` in the place of `{ours}`.", pairs


def _across_blocks(name: str, alike: Sequence[str]) -> Iterator[tuple[str, Names]]:
    """A pointer that misses the offset of its layer, or that starts at another weight."""
    peers = [other for other in alike if _NUMBER.sub("", other) == _NUMBER.sub("", name)]
    if name != peers[0]:
        yield f"C++ uses `{peers[0]}` in every layer.", dict.fromkeys(peers[1:], peers[0])
    for other in alike[:_MOST_OTHERS]:
        if other != name:
            yield f"C++ uses `{other}` in the place of `{name}`.", {name: other}


def _frequencies_in(table: Tensor) -> Tensor | None:
    """Those of a table of RoPE's sines, which has a row for each position."""
    sines = (table.imag if table.is_complex() else table).squeeze().double()
    if sines.dim() != 2 or min(sines.shape) < 2 or sines[0].any() or sines[1].min() <= 0:
        return None
    frequencies = sines[1].asin()
    is_table = torch.allclose(sines[-1], (frequencies * (len(sines) - 1)).sin(), atol=0.02)
    return frequencies if is_table and frequencies.min() < 0.9 * frequencies.max() else None


def _other_bases(named: Named) -> Iterator[tuple[str, Named]]:
    for name, table in named.items():
        if not is_inexact(table.dtype) or (frequencies := _frequencies_in(table)) is None:
            continue
        count = len(frequencies.unique())
        base = float(frequencies.min()) ** (-count / (count - 1))
        shown = float(f"{base:.2g}")  # the table may have been rounded
        positions = torch.arange(table.numel() // len(frequencies))[:, None]
        own = (positions * frequencies).cos().view(table.shape)
        cosines = [
            other
            for other, values in named.items()
            if values.shape == table.shape and not values.is_complex()
            if torch.allclose(values.double(), own, atol=0.02)
        ]
        powers = (frequencies.log() / math.log(base) * count).round() / count
        for other in _BASES:
            angles = (positions * other**powers).view(table.shape)
            tables = dict.fromkeys(cosines, angles.cos())
            tables[name] = (angles * 1j).exp() if table.is_complex() else angles.sin()
            text = f"C++ computes RoPE with a base of {other:g}, and Python with {shown:g}."
            yield text, tables


def mixed_up_weights(
    tape: Tape, stretch: Sequence[Node], faulty: Iterable[Node]
) -> Iterator[Change]:
    """`faulty` are the operations of all faults. A swap shows at both of its weights."""
    suspect = {given.name for node in faulty for given in node.inputs}
    named = {node.name: node.recorded for node in tape.nodes if node.name}
    read = {given.name: given.recorded for node in stretch for given in node.inputs if given.name}
    alike = {name: [n for n in named if named[n].shape == named[name].shape] for name in read}
    within = (each for name in read for each in _within_blocks(name, alike[name], named, suspect))
    across = (each for name in read for each in _across_blocks(name, alike[name]))
    for text, names in chain(within, across):
        yield _with_weights(text, tape, {old: named[new] for old, new in names.items()})
    buffers = {n.name: n.recorded.cpu() for n in tape.nodes if n.name and not n.is_weight}
    for text, tables in _other_bases(buffers):
        if not read.keys().isdisjoint(tables):
            yield _with_weights(text, tape, tables)
