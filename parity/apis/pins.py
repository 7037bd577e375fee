"""Takes cases as a Suite does, and hands them to the survey of their API as more samples."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import count
from typing import Any

from parity.apis.nn.adapter import unwrap
from parity.model.calls import Call, Sample, as_call, as_script
from parity.model.case import Mode
from parity.values.seeding import seed_of


class Pins:
    def __init__(self) -> None:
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
