"""Regression samples: the smallest input of each difference that a search found.

Each is one more sample in the case of its API. They live in `regressions` in each family, under
comments that name their known differences. To add one, paste what `torch-parity explore` prints.
"""

from __future__ import annotations

import pkgutil
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cache, partial
from importlib import import_module
from itertools import count
from typing import Any

from parity.core.model.calls import Call, Sample, as_call, as_script
from parity.core.model.case import Mode
from parity.core.values.seeding import seed_of
from parity.libtorch.apis.nn.adapter import unwrap


class Regressions:
    """Takes cases as a Suite does, or in short forms. A case's name decides only its seed."""

    def __init__(self, namespace: str = "torch::nn") -> None:
        self._namespace = namespace
        self.samples: dict[str, list[tuple[Sample, int]]] = defaultdict(list)  # with their seeds

    def function(self, name: str, *, python: Any, inputs: Iterable[Any]) -> None:
        api, given = unwrap(python)
        assert api
        for seed, call in enumerate(map(as_call, inputs, count()), start=seed_of(name)):
            whole = Call((*given.args, *call.args), {**given.kwargs, **call.kwargs})
            self.samples[api.label].append((Sample(whole), seed))

    def module(
        self, name: str, *, python: Any, inputs: Iterable[Any], modes: Sequence[Mode]
    ) -> None:
        api, given = unwrap(python)
        assert api
        for call in map(as_call, inputs, count()):
            self.samples[api.label].append((Sample(call, given, modes=tuple(modes)), seed_of(name)))

    def script(self, name: str, *, api: str, make: Call = Call(), calls: Iterable[Any]) -> None:  # noqa: B008
        self.samples[api].append((Sample(None, make, as_script(calls)), seed_of(name)))

    def call(self, function: Any, /, *args: Any, **kwargs: Any) -> None:
        """Adds a case of `function` with one input."""
        self.function("", python=function, inputs=[Call(args, kwargs)])

    def layer(self, kind: Any, /, *args: Any, **options: Any) -> Callable[..., None]:
        """Returns a function, each call of which adds a case of `module` in eval mode."""

        def add(*inputs: Any, name: str = "", **keywords: Any) -> None:
            python = partial(kind, *args, **options)
            self.module(name, python=python, inputs=[Call(inputs, keywords)], modes=["eval"])

        return add

    def object(self, kind: str, /, *args: Any, **options: Any) -> Callable[..., None]:
        """Returns a function, each call of which adds a `script` on a class of the namespace."""

        def add(*calls: Any, name: str = "") -> None:
            self.script(
                name, api=f"{self._namespace}::{kind}", make=Call(args, options), calls=calls
            )

        return add


@cache
def _suites() -> list[Regressions]:
    topics = pkgutil.iter_modules(import_module("parity.libtorch.apis.nn.regressions").__path__)
    names = [f"nn.regressions.{topic.name}" for topic in topics]
    names += ["optim.regressions", "data.regressions"]
    return [import_module(f"parity.libtorch.apis.{name}").suite for name in names]


def regressions_of(label: str) -> list[tuple[Sample, int]]:
    """Lists the samples of an API, each with its seed."""
    return [found for suite in _suites() for found in suite.samples.get(label, ())]
