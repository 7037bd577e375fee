"""The arguments of calls, before they are paired with C++."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any

from parity.core.model.case import Mode, Show, Step
from parity.core.model.errors import CaseError

MOST_CALLS = 1_000_000


@dataclass(frozen=True)
class Call:
    args: tuple[Any, ...] = ()
    kwargs: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Sample:
    call: Call | None  # None where only the construction is of interest
    construction: Call | None = None  # for a module
    script: tuple[tuple[str, Call], ...] = ()  # methods to call after the construction
    modes: tuple[Mode, ...] = ()  # of the call, where they are not the API's usual ones

    def with_part(self, part: str, given: Call) -> Sample:
        return replace(self, call=given) if part == "call" else replace(self, construction=given)


# Picks one of the items, as a seeded generator does.
Choose = Callable[[Sequence[Any]], Any]


def as_script(calls: Iterable[Any]) -> tuple[tuple[str, Call], ...]:
    """Turns a case's `calls` into pairs of a method's name and its arguments."""
    if isinstance(calls, str) or not isinstance(calls, Iterable):
        raise CaseError(
            f"`calls` must be an iterable of calls, such as [('step',)], not {calls!r:.80}."
        )
    items = list(islice(calls, MOST_CALLS + 1))
    if len(items) > MOST_CALLS:
        raise CaseError(f"`calls` has more than {MOST_CALLS:,} calls. Does it ever end?")
    script = []
    for number, item in enumerate(items):
        method, *args = item if isinstance(item, tuple | list) and item else [item]
        if not isinstance(method, str):
            raise CaseError(
                f"calls[{number}] does not start with a method's name. Write each as a tuple, "
                "such as ('set_epoch', 1) or ('forward', parity.call(x, mask=m))."
            )
        script.append(
            (method, args[0] if len(args) == 1 and isinstance(args[0], Call) else Call(tuple(args)))
        )
    if not script:
        raise CaseError("`calls` is empty. Give at least one, such as calls=[('step',)].")
    return tuple(script)


def call(*args: Any, **kwargs: Any) -> Call:
    """One item of `inputs`, for a call that has keyword arguments."""
    return Call(args, kwargs)


def as_call(item: Any, position: int) -> Call:
    if not isinstance(item, Call | tuple):
        raise CaseError(
            f"inputs[{position}] is a {type(item).__name__}. Each item of `inputs` is one "
            "call: write a tuple of arguments, such as (x,), or parity.call(x, mask=m)."
        )
    return item if isinstance(item, Call) else Call(item)


def spell_arguments(step: Step, show: Show) -> str:
    keywords = [f"{name}={show(value)}" for name, value in step.kwargs.items()]
    return f"({', '.join([*map(show, step.args), *keywords])})"
