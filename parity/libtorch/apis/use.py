"""A use of libtorch that needs no object, such as indexing: calls that stand alone."""

from __future__ import annotations

import inspect
from collections.abc import Iterator, Mapping
from itertools import product
from random import Random
from typing import Any, ClassVar

from parity.core.model.calls import Call, Choose, Sample
from parity.core.model.case import Checks, Step
from parity.libtorch.apis.driver import Definitions, Driver, calls_of
from parity.libtorch.apis.scripted import Scripted

_MOST_OF_A_CALL = 200


class UseDriver(Driver):
    pools: ClassVar[Mapping[str, list[Any]]] = {}  # the values of each parameter of its calls
    checks: ClassVar = Checks()

    @classmethod
    def for_cpp(cls, step: Step) -> Mapping[str, Any]:
        """Returns the arguments that only the C++ half of a call has."""
        return {}


class Use(Scripted):
    def __init__(self, label: str, driver: type[UseDriver]) -> None:
        self.label, self.driver, self._driver = label, driver, driver
        self.methods, self.checks = calls_of(driver), driver.checks
        self.definitions = Definitions(driver)
        self.entry = self.definitions.entry(label, self.methods)

    def _pools(self, method: str) -> dict[str, list[Any]]:
        names = list(inspect.signature(self.methods[method]).parameters)[1:]
        return {name: self._driver.pools[name] for name in names}

    @staticmethod
    def _sample(method: str, values: Mapping[str, Any]) -> Sample:
        return Sample(None, Call(), ((method, Call((), values)),))

    def cpp_values(self, step: Step, construction: Step) -> Mapping[str, Any]:
        return {**step.cpp_values, **self._driver.for_cpp(step)}

    def draw(self, choose: Choose) -> Sample:
        pools = self._pools(method := choose(list(self.methods)))
        return self._sample(method, {name: choose(pool) for name, pool in pools.items()})

    def samples(self, seed: int) -> Iterator[Sample]:
        for method in self.methods:
            pools = self._pools(method)
            grid = list(product(*pools.values()))
            if len(grid) > _MOST_OF_A_CALL:
                grid = Random(seed).sample(grid, _MOST_OF_A_CALL)
            yield from (self._sample(method, dict(zip(pools, row, strict=True))) for row in grid)
