"""Runs cases of PyTorch's own APIs in this process, with their differences explained."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager

import torch

from parity.build.compiler.build import build
from parity.build.compiler.cache import Cache
from parity.build.compiler.progress import Progress
from parity.core.model.case import Case, Project, Trial
from parity.core.model.declarations import Declaration
from parity.core.model.errors import AbsentInCpp
from parity.core.model.observation import Outcome
from parity.core.model.result import Difference
from parity.core.system.toolchain import Toolchain
from parity.core.values.seeding import isolated, seed_of
from parity.engine.executor import run_trials
from parity.engine.sides.cpp import CppSide
from parity.engine.sides.side import Backend
from parity.engine.sides.worker import Worker
from parity.libtorch.apis.survey import survey
from parity.libtorch.expectations import Expectation
from parity.libtorch.known import bundled_known
from parity.report.differences import differences_in

Judged = tuple[Trial, Outcome, list[Difference]]
_SECONDS = 600


class Rig:
    def __init__(self) -> None:
        self.known = [entry for entry in bundled_known() if entry.when and entry.holds_on("cpu")]
        self.declared: dict[str, Declaration] = {each.api: each for each in survey()}
        self.cases: dict[str, Case] = {}
        for api, declared in self.declared.items():
            try:
                with isolated(seed_of(declared.name), torch.float32):
                    self.cases[api] = declared.load()
            except AbsentInCpp:
                continue
        entries = {e.symbol: e for c in self.cases.values() for e in (c.entry, *c.helpers)}
        toolchain, cache = Toolchain.from_environment(), Cache.from_environment()
        built = build({Project(): entries.values()}, toolchain, cache, Progress(sys.stderr))
        library = built[Project()].library
        assert library
        self.worker = Worker(library, toolchain.torch_lib, "cpu")

    @property
    def apis_with_entries(self) -> list[str]:
        return sorted({api for entry in self.known for api in entry.apis})

    def trials(self, api: str) -> list[Trial]:
        with isolated(seed_of(self.declared[api].name), torch.float32):
            return [trial for trial in self.cases[api].trials() if isinstance(trial, Trial)]

    def run(
        self, api: str, trials: Iterable[Trial], side: Callable[..., CppSide] = CppSide
    ) -> Iterator[Judged]:
        case, explain = self.cases[api], Expectation(self.declared[api], self.known, False).explain
        backend = Backend("cpu", lambda *given: side(self.worker, *given), renew=self.worker.renew)
        self.worker.allow(_SECONDS)
        with isolated(0, torch.float32), closing(run_trials(case, trials, backend)) as judged:
            for trial, outcomes in judged:
                for outcome in (each for each in outcomes if not each.python.is_ill_typed):
                    differs = outcome.mismatches or outcome.lost
                    found = differences_in(case, trial, outcome, explain) if differs else []
                    yield trial, outcome, [difference for _, difference in found]


@contextmanager
def rig() -> Iterator[Rig]:
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    made = Rig()
    with closing(made.worker):
        yield made
