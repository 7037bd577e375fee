"""Inputs, or a trace's calls, that the user gives as a function of sizes."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from parity.core.model.calls import MOST_CALLS, Call
from parity.core.model.errors import CaseError, SizesRefused
from parity.core.system.machine import limited_memory
from parity.core.values.seeding import isolated
from parity.ports.vary.variation import tensors_of
from parity.ports.vary.work import Work

Sizes = Mapping[str, int]

_MOST_WORK, _MOST_BYTES, _TIMES_THE_USERS = 1 << 24, 1 << 29, 8
_DRAWS = {"rand", "randn", "rand_like", "randn_like", "normal", "normal_", "uniform_"}


@dataclass(frozen=True)
class SizedCall(Call):
    sizes: Sizes = field(default_factory=dict)


def is_function(inputs: object) -> bool:
    return callable(inputs) and not isinstance(inputs, Iterable)


def _sizes_of(function: Callable[..., Any], keyword: str) -> dict[str, int]:
    """Any other default, such as a dtype or a negative axis, is no size and stays as it is."""
    sizes = {}
    for name, parameter in inspect.signature(function).parameters.items():
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            continue
        if parameter.default is parameter.empty or parameter.kind is parameter.POSITIONAL_ONLY:
            raise CaseError(
                f"Each parameter of the function for `{keyword}` is a keyword with a default, "
                f"as in `lambda {name}=8: ...`."
            )
        if type(parameter.default) is int and parameter.default >= 0:
            sizes[name] = parameter.default
    return sizes


class _Draws(TorchFunctionMode):
    """Keeps each random floating tensor, after putting the next of `given` in its place."""

    def __init__(self, given: Sequence[Tensor] = ()) -> None:
        super().__init__()
        self._given = iter(given)
        self.seen: list[Tensor] = []

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if getattr(func, "__name__", "") in _DRAWS:
            if (other := next(self._given, None)) is not None:
                result.detach().copy_(other)
            self.seen.append(result.detach().clone())
        return result


class Sized:
    """Calls the user's function. Equal sizes always give equal values."""

    def __init__(self, function: Callable[..., Any], keyword: str, seed: int) -> None:
        self._function, self._seed, self._dtype = function, seed, torch.get_default_dtype()
        self.defaults: Sizes = _sizes_of(function, keyword)
        self._own_work = Work()
        self.own = self._made(self.defaults, self._own_work)

    def _made(
        self, sizes: Sizes, work: Work, around: AbstractContextManager[Any] | None = None
    ) -> Any:
        with isolated(self._seed, self._dtype), work, around or nullcontext():
            made = self._function(**sizes)
            return list(islice(made, MOST_CALLS + 1)) if isinstance(made, Iterator) else made

    def at(self, sizes: Sizes, around: AbstractContextManager[Any] | None = None) -> Any:
        """Raises SizesRefused if the function does not take them, or takes too much for them."""
        most = max(_MOST_WORK, _TIMES_THE_USERS * self._own_work.done)
        work = Work(most)
        try:
            with limited_memory(_MOST_BYTES + 8 * most):
                made = self._made(sizes, work, around)
        except Exception as error:
            raise SizesRefused(work.is_too_much or isinstance(error, MemoryError)) from error
        if made is None:
            raise SizesRefused(False)
        return made

    def call_at(self, sizes: Sizes, around: AbstractContextManager[Any] | None = None) -> SizedCall:
        made = self.at(sizes, around)
        if not isinstance(made, Call | tuple):
            raise SizesRefused(False)
        call = made if isinstance(made, Call) else Call(made)
        return SizedCall(call.args, call.kwargs, sizes)

    def sizes_of(self, call: Call) -> Sizes:
        return call.sizes if isinstance(call, SizedCall) else self.defaults

    def draws_of(self, call: Call) -> Call:
        """The random floating tensors from which the function has made that call."""
        draws = _Draws()
        self.at(self.sizes_of(call), draws)
        return Call(tuple(draws.seen))

    def redrawn(self, change: Callable[[Call], Call], call: Call) -> Call:
        """Changes the draws and not the arguments, so that all which follows from them does."""
        return self.call_at(self.sizes_of(call), _Draws(tensors_of(change(self.draws_of(call)))))


def spelled(sizes: Sizes) -> str:
    return ", ".join(f"{name}={size}" for name, size in sizes.items())
