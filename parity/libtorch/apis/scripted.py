"""What optimizers, schedulers, samplers and containers share: a construction, then a script."""

from __future__ import annotations

import inspect
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from random import Random
from typing import Any

import torch

from parity.core.model.calls import Call, Choose, Sample, spell_arguments
from parity.core.model.case import Case, Checks, Entry, Inexpressible, Show, Step, Trial
from parity.core.model.errors import AbsentInCpp
from parity.libtorch.apis.checkable import BadSignature, Checkable
from parity.libtorch.apis.driver import Definitions

_DRAWN_IN_THE_SUITE = 30


def driver_step(function: Callable[..., Any], method: str, call: Call) -> Step:
    """Binds a call of a driver's method, whose first parameter is `self`. C++ gets every value."""
    parameters = list(inspect.signature(function).parameters.values())[1:]
    try:
        bound = inspect.Signature(parameters).bind(*call.args, **call.kwargs)
    except TypeError as error:
        raise BadSignature(f"`{method}` cannot be called so: {error}.") from error
    bound.apply_defaults()
    names = tuple(bound.arguments)[: len(call.args)]
    return Step(call.args, call.kwargs, names, bound.arguments, method, "as_built", method=method)


class Scripted(Checkable):
    definitions: Definitions
    entry: Entry
    driver: Callable[..., Any]  # makes the Python object
    methods: Mapping[str, Callable[..., Any]]  # of that object
    defaults: Mapping[str, Any] = {}
    missing_options: tuple[str, ...] = ()
    checks = Checks()

    @abstractmethod
    def draw(self, choose: Choose) -> Sample:
        """Draws a sample, most often one that Python accepts."""

    def construction(self, call: Call) -> Step:
        return replace(driver_step(lambda _: None, self.label, call), method="")

    def cpp_values(self, step: Step, construction: Step) -> Mapping[str, Any]:
        return step.cpp_values

    def samples(self, seed: int) -> Iterator[Sample]:
        choose = Random(seed).choice
        return (self.draw(choose) for _ in range(_DRAWN_IN_THE_SUITE))

    def trial_of(self, sample: Sample, seed: int) -> Trial | Inexpressible:
        try:
            built, steps = self.construction(sample.construction or Call()), []
            for method, call in sample.script:
                if method not in self.methods:
                    known = ", ".join(self.methods)
                    raise BadSignature(f"{self.label} has no call `{method}`; it has {known}.")
                step = driver_step(self.methods[method], method, call)
                steps.append(replace(step, cpp_values=self.cpp_values(step, built)))
        except AbsentInCpp as absent:
            return Inexpressible(str(absent))
        return Trial(self.driver, tuple(steps), torch.float32, built, seed=seed, is_script=True)

    def case(self, trials: Callable[[], Iterable[Trial | Inexpressible]], checks: Checks) -> Case:
        checks = replace(
            checks,
            rtol=self.checks.rtol if checks.rtol is None else checks.rtol,
            atol=self.checks.atol if checks.atol is None else checks.atol,
            normalize=checks.normalize or self.checks.normalize,
            gradients=False,
            is_repeatable=True,
        )
        return Case(
            self.entry,
            trials,
            self._spell,
            checks,
            defaults=self.defaults,
            missing_options=self.missing_options,
        )

    def _spell(self, trial: Trial, step: Step | None, show: Show) -> tuple[str, str]:
        assert trial.construction
        calls = "".join(
            f".{each.method}{spell_arguments(each, show)}" for each in trial.steps_to(step)
        )
        made = self.label.rpartition("::")[2] + spell_arguments(trial.construction, show)
        return made + calls, f"the same on {self.label}"


def some(choose: Choose, pools: Mapping[str, list[Any]]) -> dict[str, Any]:
    """Draws up to three options, each with a value from its pool."""
    names = [choose(list(pools)) for _ in range(choose([0, 1, 1, 2, 2, 3]))]
    return {name: choose(pools[name]) for name in names}
