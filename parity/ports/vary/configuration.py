"""Finds the integers that an original is configured with, such as the length of its window."""

from __future__ import annotations

import inspect
from collections import deque
from collections.abc import Iterator, Mapping
from functools import partial
from types import CodeType, FunctionType, MethodType
from typing import Any

from torch import Tensor, nn

from parity.ports.vary.work import is_users_file

_SMALLEST, _LARGEST = 6, 1 << 17
_MOST_INTEGERS, _MOST_OBJECTS, _MOST_ITEMS = 6, 2000, 64


def _of_function(function: FunctionType) -> Iterator[Any]:
    code = function.__code__
    if is_users_file(code.co_filename):
        yield from (code, function.__defaults__, function.__kwdefaults__)
        yield from (function.__globals__.get(name) for name in code.co_names)
        for cell in function.__closure__ or ():
            yield from [] if cell == type(cell)() else [cell.cell_contents]
    yield getattr(function, "__wrapped__", None)


def _parts(value: Any) -> Iterator[Any]:
    if isinstance(value, FunctionType):
        yield from _of_function(value)
    elif isinstance(value, CodeType):
        yield from value.co_consts
    elif isinstance(value, MethodType):
        yield from (value.__self__, value.__func__)
    elif isinstance(value, partial):
        yield from (value.args, value.keywords, value.func)
    elif isinstance(value, deque):
        yield value.maxlen
    elif isinstance(value, Tensor):
        yield from value.shape
    elif isinstance(value, Mapping | tuple | list):
        if len(value) <= _MOST_ITEMS:  # a longer one is data
            yield from value.values() if isinstance(value, Mapping) else value
    elif not inspect.ismodule(value) and value is not nn.Module:
        yield from getattr(value, "__dict__", {}).values()
        if not inspect.isclass(value) and hasattr(value, "__dict__"):
            yield type(value)


def configured_integers(original: Any) -> list[int]:
    """Those in its attributes, its code and its closure. The nearest come first."""
    found: dict[int, None] = {}
    waiting, seen = deque([original]), dict[int, Any]()
    while waiting and len(found) < _MOST_INTEGERS and len(seen) < _MOST_OBJECTS:
        value = waiting.popleft()
        if type(value) is int and _SMALLEST <= abs(value) <= _LARGEST:
            found[abs(value)] = None
        elif id(value) not in seen:
            seen[id(value)] = value  # which keeps its id from being used again
            waiting.extend(_parts(value))
    return list(found)
