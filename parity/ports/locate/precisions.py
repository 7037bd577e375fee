"""What local errors show about a port of a declared precision."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping
from statistics import median

import torch
from torch import Tensor

from parity.core.model.observation import Outcome
from parity.ports.locate.follow import Follower
from parity.ports.locate.tape import Node

_FEWEST_PEERS = 3
_EXACT_BELOW = 0.01  # of the declared eps
_MARGIN = 5  # on the usual error


def hold_to_peers(follower: Follower) -> bool:
    """Holds the port to more where it shows that it computes more exactly. Tells if it does.

    A port with int8 weights still has float32 norms. If a line of the original is matched almost
    exactly in most layers, a larger error of that line in one layer is no rounding. Matrices are
    left alone, since a port may quantize only some of them.
    """
    peers: dict[Hashable, list[tuple[float, list[Node]]]] = defaultdict(list)
    for node, match in follower.matches.items():
        if node.precision and node.operation and not node.moves:
            stretch = follower.stretch_to(node)
            reads = (given for each in stretch for given in each.inputs if given.is_weight)
            if all(weight.recorded.dim() < 2 for weight in reads):
                sites = tuple(
                    each.operation.site for each in stretch if each.operation and not each.moves
                )
                peers[sites].append((match.error, stretch))
    has_changed = False
    for alike in peers.values():
        usual, last = median(error for error, _ in alike), alike[0][1][-1]
        if len(alike) >= _FEWEST_PEERS and usual < _EXACT_BELOW * last.eps and last.precision:
            has_changed = True
            for _, stretch in alike:
                stretch[-1].is_in_cpp = True
            for node in (node for _, stretch in alike for node in stretch if node.precision):
                node.precision = None
                node.eps = max(torch.finfo(node.recorded.dtype).eps, _MARGIN * usual)
    return has_changed


def bound_by_local_errors(
    calls: Iterable[Outcome], results: Mapping[Node, Tensor | None], follower: Follower
) -> None:
    """Lowers what could hide in these calls, where rounding grows large only over many layers.

    No step on the way to a result has a fault beyond its local error and as much of rounding.
    """
    for outcome in calls:
        own = [node for node in results if node.step == outcome.index and node.eps]
        if own and all(results[node] is not None and node in follower.matches for node in own):
            errors = (m.error for n, m in follower.matches.items() if n.step <= outcome.index)
            bound = min(outcome.hidden.get("value", 0), 2 * max(errors, default=0))
            outcome.hidden = {**outcome.hidden, "value": bound}
