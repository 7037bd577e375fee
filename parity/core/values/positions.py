"""Puts the arguments of a Python call in order, since C++ has no keywords."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from torch import Tensor

from parity.core.model.case import Step
from parity.core.model.errors import CaseError, ParityError
from parity.core.values.crossing import plain_argument

_Parameter = inspect.Parameter
_VARIADIC = (_Parameter.VAR_POSITIONAL, _Parameter.VAR_KEYWORD)


class Positions:
    def __init__(self, target: Callable[..., Any]) -> None:
        self._signature: inspect.Signature | None = None
        with suppress(ValueError, TypeError):  # a builtin
            self._signature = inspect.signature(target)
        parameters = self._signature.parameters.values() if self._signature else ()
        self._named = [p for p in parameters if p.kind not in _VARIADIC]
        self._positional = [p.name for p in self._named if p.kind != _Parameter.KEYWORD_ONLY]
        self._defaults = {}
        for parameter in self._named:
            with suppress(ParityError):
                self._defaults[parameter.name] = plain_argument(parameter.default, parameter.name)
        self._left_out: dict[tuple[int, tuple[str, ...]], list[str]] = {}

    def _names(self, count: int) -> tuple[str, ...]:
        """Of the first `count` positional arguments."""
        unnamed = (f"args[{index}]" for index in range(len(self._positional), count))
        return (*self._positional[:count], *unnamed)

    def _after(self, count: int, keywords: tuple[str, ...]) -> list[str]:
        """The parameters that follow the positional arguments, as far as they have values."""
        if self._signature:
            try:
                self._signature.bind(*range(count), **dict.fromkeys(keywords))
            except TypeError as error:
                raise CaseError(
                    f"Python's own signature does not take this call: {error}."
                ) from error
        following = []
        for parameter in self._named[min(count, len(self._positional)) :]:
            if parameter.name not in keywords and parameter.name not in self._defaults:
                break
            following.append(parameter.name)
        if unplaced := [name for name in keywords if name not in following]:
            raise CaseError(
                f"Python's signature does not say where `{unplaced[0]}` goes among C++'s "
                "arguments. Pass it by position, or wrap the Python side in a lambda."
            )
        return following

    def bound(self, step: Step, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Step:
        """C++ gets the plain `args` and `kwargs`, then Python's defaults for where it has none."""
        shape = len(args), tuple(kwargs)
        if shape not in self._left_out:
            self._left_out[shape] = self._after(*shape)
        following = self._left_out[shape]
        given = len(args) + max((following.index(name) + 1 for name in kwargs), default=0)
        values = [
            *args,
            *(kwargs[name] if name in kwargs else self._defaults[name] for name in following),
        ]
        names = self._names(len(args))
        cpp_values: dict[str, Any] = {"arguments": values, "given": given}
        if any(isinstance(value, Tensor | bytes) for value in values):  # which may be refused
            cpp_values["names"] = [*names, *following]
        return replace(step, arg_names=names, cpp_names=(*names, *following), cpp_values=cpp_values)
