"""The arguments of calls, before they are paired with C++."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from parity.case import Show, Step
from parity.errors import CaseError


@dataclass(frozen=True)
class Call:
    args: tuple[Any, ...] = ()
    kwargs: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Sample:
    call: Call | None  # None where only the construction is of interest
    construction: Call | None = None  # for a module


def call(*args: Any, **kwargs: Any) -> Call:
    """One item of `inputs`, for a call that has keyword arguments."""
    return Call(args, kwargs)


def as_calls(inputs: Iterable[Any]) -> list[Call]:
    calls = []
    for position, item in enumerate(inputs):
        if not isinstance(item, Call | tuple):
            raise CaseError(
                f"inputs[{position}] is a {type(item).__name__}. Each item of `inputs` is one "
                "call: write a tuple of arguments, such as (x,), or parity.call(x, mask=m)."
            )
        calls.append(item if isinstance(item, Call) else Call(item))
    return calls


def spell_arguments(step: Step, show: Show) -> str:
    keywords = [f"{name}={show(value)}" for name, value in step.kwargs.items()]
    return f"({', '.join([*map(show, step.args), *keywords])})"
