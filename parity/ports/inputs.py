"""The calls in a case's `inputs`, which is an iterable or a Hypothesis strategy."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from itertools import islice
from random import Random
from typing import Any

from parity.core.model.calls import Call, as_call
from parity.core.model.errors import CaseError

# The calls themselves, or a function of sizes.
Inputs = Iterable[Any] | Callable[..., Any]

_DRAWN_CALLS, _MOST_CALLS = 100, 1_000_000


def is_strategy(inputs: Any) -> bool:
    strategies = sys.modules.get("hypothesis.strategies")
    return bool(strategies and isinstance(inputs, strategies.SearchStrategy))


def _search_settings(examples: int, *phases: str) -> Any:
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

    @_search_settings(_DRAWN_CALLS, "generate")  # type: ignore[untyped-decorator]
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
            settings=_search_settings(_DRAWN_CALLS, "generate", "shrink"),
            random=Random(0),
        )
    return None


def as_calls(inputs: Any) -> list[Call]:
    if not (is_strategy(inputs) or isinstance(inputs, Iterable)):
        raise CaseError(
            "`inputs` must be an iterable, a Hypothesis strategy or, for a port, a function of "
            f"sizes, not {inputs!r:.80}."
        )
    items = _drawn(inputs) if is_strategy(inputs) else islice(inputs, _MOST_CALLS + 1)
    calls = [as_call(item, position) for position, item in enumerate(items)]
    if not calls:
        raise CaseError("`inputs` is empty. Give at least one call, such as inputs=[(x,)].")
    if len(calls) > _MOST_CALLS:
        raise CaseError(f"`inputs` has more than {_MOST_CALLS:,} calls. Does it ever end?")
    return calls
