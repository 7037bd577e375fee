"""Tells from a function's bytecode which of its parameters it certainly does not read.

That is all that can be known about a numpy array or a list, whose uses no hook shows.
"""

from __future__ import annotations

import dis
import inspect
from collections.abc import Sequence
from functools import cache, partial
from itertools import takewhile
from types import CodeType
from typing import Any

from torch import nn

_OF_THE_FORM = {"shape", "size", "ndim", "dtype", "device", "itemsize", "nbytes", "numel", "dim"}
_TAKE_THE_FORM = {"len", "empty_like", "zeros_like", "ones_like"}
_SEE_EVERY_NAME = {"locals", "vars", "eval", "exec"}
_ALL_ELEMENTS = [None, None], [slice(None)], [Ellipsis]
_PLUMBING = {"PRECALL", "PUSH_NULL", "BUILD_SLICE", "EXTENDED_ARG"}


def _is_assigned_whole(after: Sequence[dis.Instruction]) -> bool:
    """Whether it is the `out` of `out[:] = ...`."""
    index = [each.argval for each in takewhile(lambda each: each.opname == "LOAD_CONST", after)]
    return index in _ALL_ELEMENTS and after[len(index)].opname in ("STORE_SUBSCR", "STORE_SLICE")


def _leaves_contents_alone(before: dis.Instruction, after: Sequence[dis.Instruction]) -> bool:
    if after[0].opname in ("LOAD_ATTR", "LOAD_METHOD"):
        return after[0].argval in _OF_THE_FORM
    if after[0].opname.startswith("CALL") and after[0].argval == 1:
        return before.opname.startswith("LOAD_") and before.argval in _TAKE_THE_FORM
    return _is_assigned_whole(after)


@cache
def _unread_in(code: CodeType) -> frozenset[str]:
    if _SEE_EVERY_NAME.intersection(code.co_names):
        return frozenset()
    unread = set(code.co_varnames[: code.co_argcount + code.co_kwonlyargcount])
    unread -= set(code.co_cellvars)
    steps = [each for each in dis.get_instructions(code) if each.opname not in _PLUMBING]
    for number, step in enumerate(steps):
        if "LOAD_FAST" not in step.opname:
            continue
        # Newer versions of Python load two names in one instruction.
        *earlier, last = step.argval if isinstance(step.argval, tuple) else (step.argval,)
        unread -= set(earlier)
        before = step if earlier else steps[number - 1]
        if not _leaves_contents_alone(before, steps[number + 1 :]):
            unread.discard(last)
    return frozenset(unread)


def unread_parameters(function: Any) -> frozenset[str]:
    """Returns none for a callable whose own code cannot be seen."""
    if isinstance(function, partial):
        return unread_parameters(function.func)
    if isinstance(function, nn.Module):
        return unread_parameters(function.forward)
    if inspect.ismethod(function):
        return unread_parameters(function.__func__)
    return _unread_in(function.__code__) if inspect.isfunction(function) else frozenset()
