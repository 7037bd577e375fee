"""Holds a port of a declared precision to more, wherever it shows that it computes more exactly.

A port with int8 weights still has float32 norms. If one line of the original is matched almost
exactly in most layers, then a larger error of that line in one layer is no rounding.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable
from statistics import median

import torch

from parity.ports.locate.follow import Follower
from parity.ports.locate.tape import Node

_FEWEST_PEERS = 3
_EXACT_BELOW = 0.01  # of the declared eps
_MARGIN = 5  # on the usual error


def hold_to_peers(follower: Follower) -> bool:
    """Changes the precision of those nodes, and returns whether there were any.

    Matrices are left alone, since a port may quantize only some of them.
    """
    peers: dict[Hashable, list[tuple[float, list[Node]]]] = defaultdict(list)
    for node, match in follower.matches.items():
        if node.precision and node.operation and not node.moves:
            stretch = follower.stretch_to(node)
            reads = (given for each in stretch for given in each.inputs if given.is_weight)
            if all(weight.recorded.dim() < 2 for weight in reads):
                sites = tuple(each.operation.site for each in stretch if each.operation)
                peers[sites].append((match.error, stretch))
    has_changed = False
    for alike in peers.values():
        usual, last = median(error for error, _ in alike), alike[0][1][-1]
        if len(alike) >= _FEWEST_PEERS and usual < _EXACT_BELOW * last.eps and last.precision:
            has_changed = True
            for node in (node for _, stretch in alike for node in stretch if node.precision):
                node.precision = None
                node.eps = max(torch.finfo(node.recorded.dtype).eps, _MARGIN * usual)
    return has_changed
