"""The arguments of calls, before they are paired with C++."""

from __future__ import annotations

import inspect
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import islice
from random import Random
from typing import Any

from parity.case import Case, Checks, Inexpressible, Mode, Show, Step, Trial
from parity.errors import CaseError

_DRAWN_CALLS, _MOST_CALLS = 100, 1_000_000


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


# Picks one of the items: Hypothesis does in a search, and a seeded generator in the suite.
Choose = Callable[[Sequence[Any]], Any]


class BadSignature(CaseError):
    """Python's own signature does not take the arguments, so there is no call to compare."""


class Checkable(ABC):
    """An API of both frontends, which turns samples into trials without any compile."""

    label: str

    @abstractmethod
    def trial_of(self, sample: Sample, seed: int) -> Trial | Inexpressible: ...

    @abstractmethod
    def case(self, trials: Callable[[], Iterable[Trial | Inexpressible]], checks: Checks) -> Case:
        """Any trial with nested options must have been made by now, so that they are built."""


def bind(signature: inspect.Signature, name: str, given: Call) -> Step:
    try:
        signature.bind(*given.args, **given.kwargs)
    except TypeError as error:
        raise BadSignature(f"{name} cannot be called so: {error}.") from error
    return Step(given.args, given.kwargs, tuple(signature.parameters)[: len(given.args)])


def as_script(calls: Iterable[Any]) -> tuple[tuple[str, Call], ...]:
    script = []
    for number, item in enumerate(calls):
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


def is_strategy(inputs: Any) -> bool:
    strategies = sys.modules.get("hypothesis.strategies")
    return bool(strategies and isinstance(inputs, strategies.SearchStrategy))


def search_settings(examples: int, *phases: str) -> Any:
    import hypothesis

    return hypothesis.settings(
        max_examples=examples,
        derandomize=True,
        database=None,
        deadline=None,
        phases=[hypothesis.Phase[name] for name in phases],
        suppress_health_check=list(hypothesis.HealthCheck),
    )


def _drawn(strategy: Any) -> list[Any]:
    import hypothesis

    items = []

    @search_settings(_DRAWN_CALLS, "generate")  # type: ignore[untyped-decorator]
    @hypothesis.seed(0)
    @hypothesis.given(strategy)
    def draw(item: Any) -> None:
        items.append(item)

    draw()
    return items


def simplest(strategy: Any, condition: Callable[[Any], bool]) -> Any:
    """The simplest item of a strategy that meets the condition, or None."""
    import hypothesis

    with suppress(hypothesis.errors.NoSuchExample, hypothesis.errors.Flaky):
        return hypothesis.find(
            strategy,
            condition,
            settings=search_settings(_DRAWN_CALLS, "generate", "shrink"),
            random=Random(0),
        )
    return None


def as_calls(inputs: Iterable[Any]) -> list[Call]:
    if not (is_strategy(inputs) or isinstance(inputs, Iterable)):
        raise CaseError(
            f"`inputs` must be an iterable or a Hypothesis strategy, not {inputs!r:.80}."
        )
    items = _drawn(inputs) if is_strategy(inputs) else islice(inputs, _MOST_CALLS + 1)
    calls = [as_call(item, position) for position, item in enumerate(items)]
    if not calls:
        raise CaseError("`inputs` is empty. Give at least one call, such as inputs=[(x,)].")
    if len(calls) > _MOST_CALLS:
        raise CaseError(f"`inputs` has more than {_MOST_CALLS:,} calls. Does it ever end?")
    return calls


def spell_arguments(step: Step, show: Show) -> str:
    keywords = [f"{name}={show(value)}" for name, value in step.kwargs.items()]
    return f"({', '.join([*map(show, step.args), *keywords])})"
