"""Tells whether a fault lies in code that calls no operator, such as a loop over `float*`."""

from __future__ import annotations

import re

import torch

from parity.ports.locate.causes import values_around
from parity.ports.locate.follow import Fault, Follower
from parity.ports.locate.stream import Seen

# They make room for values, or hand them on. The empty name is that of an operator's input.
_GLUE = re.compile(
    r"""(aten::)?(|(new_)?(empty|zeros|ones|full).*|clone|contiguous|copy_|to|detach_?|lift_fresh
    |view.*|reshape.*|(un)?(flatten|squeeze)|select|slice|narrow|t|transpose|permute|expand.*
    |as_strided|alias|fill_|zero_|item|tensor|cat|stack)""",
    re.VERBOSE,
)


def is_glue(seen: Seen) -> bool:
    return bool(_GLUE.fullmatch(seen.operator))


def is_unseen(fault: Fault, follower: Follower) -> bool:
    """Whether C++ has computed new values there, although it ran no operator that could."""
    computes = any(node.operation and not node.moves for node in fault.stretch)
    if not (fault.found and computes):
        return False
    theirs = fault.found.value
    is_handed_on = any(
        node not in fault.stretch and torch.equal(value.flatten(), theirs.flatten().to(value))
        for node, value in fault.inputs.items()
        if value.numel() == theirs.numel() and value.is_complex() == theirs.is_complex()
    )
    around = values_around(fault, follower)
    return not is_handed_on and all(map(is_glue, around))
