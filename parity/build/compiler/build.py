"""Builds the extensions of a run, in rounds: each one drops the entries that failed in the last."""

import functools
import time
from collections.abc import Iterable, Mapping
from contextlib import closing

from parity.build.codegen.unit import Unit
from parity.build.compiler.cache import Artifact, Cache
from parity.build.compiler.compiles import Compiles
from parity.build.compiler.diagnostics import Attribution, blame_compile, ends_inside
from parity.build.compiler.emulation import kernels_first
from parity.build.compiler.lacking import MAY_BE_OURS, lacking_in
from parity.build.compiler.linker import Linker
from parity.build.compiler.objects import CompileFailed, Job, raise_if_disk_full
from parity.build.compiler.plan import BuildPlan, Extension
from parity.build.compiler.progress import Progress
from parity.core.model.case import Entry, Project
from parity.core.model.errors import ToolchainError
from parity.core.system.toolchain import INSTALL_COMPILER, Toolchain


def build(
    wanted: Mapping[Project, Iterable[Entry]],
    toolchain: Toolchain,
    cache: Cache,
    progress: Progress,
) -> dict[Project, Extension]:
    if problems := toolchain.problems():
        raise ToolchainError(" ".join(problems))
    cache.prepare()
    plans = [BuildPlan(project, entries, toolchain, cache) for project, entries in wanted.items()]
    try:
        if _unsettled(plans):
            with cache.locked(functools.partial(progress.say, "waiting for another run's build")):
                if _unsettled(plans):
                    _Build(toolchain, cache, progress).run(plans)
                    cache.trim()
    except OSError as error:
        raise cache.unusable(error) from error
    return {project: plan.extension for project, plan in zip(wanted, plans, strict=True)}


def _unsettled(plans: list[BuildPlan]) -> list[BuildPlan]:
    for plan in plans:
        plan.reuse_extension()
    return [plan for plan in plans if not plan.is_settled]


def _first_errors(failure: CompileFailed) -> str:
    return blame_compile(str(failure), Unit("", {})).shared


class _Build:
    def __init__(self, toolchain: Toolchain, cache: Cache, progress: Progress) -> None:
        self._toolchain = toolchain
        self._cache = cache
        self._progress = progress
        self._compiles = Compiles(toolchain, cache, progress)
        self._outcomes = self._compiles.outcomes

    def run(self, plans: list[BuildPlan]) -> None:
        with closing(self._compiles):
            linker = Linker(self._toolchain, self._compiles.processes)
            is_first_round = True
            while pending := _unsettled(plans):
                self._round(pending, linker, is_first_round)
                is_first_round = False

    def _round(self, plans: list[BuildPlan], linker: Linker, is_first: bool) -> None:
        shared, parallel = [plan.runtime for plan in plans], self._compiles.parallel
        sources = {plan: plan.source_jobs() for plan in plans}
        self._compiles.reuse([*shared, *(job for jobs in sources.values() for job in jobs)])
        jobs = [job for plan in plans for job in plan.unit_jobs(parallel) + sources[plan]]
        self._compiles.run(jobs + shared, is_first)

        for job in shared:
            if isinstance(failure := self._outcomes[job], CompileFailed):
                raise ToolchainError(
                    f"{self._toolchain.version} cannot compile torch-parity's {job.label}, which "
                    f"needs C++20 and intact torch headers. {INSTALL_COMPILER}\n"
                    + _first_errors(failure)
                )
        for plan in plans:
            self._finish(plan, [plan.runtime, *sources[plan]], linker)

    def _finish(self, plan: BuildPlan, support: list[Job], linker: Linker) -> None:
        objects: list[Artifact] = []
        complete = True
        for job in [*kernels_first(support), *plan.units]:
            outcome = self._outcomes[job]
            if isinstance(outcome, CompileFailed):
                if plan.project.runs_kernels and not plan.is_settled:
                    plan.extension.unsupported = lacking_in(str(outcome))
                plan.record(self._blame(plan, job, str(outcome)))
                complete = False
            else:
                (plan.objects if job in plan.units else objects).append(outcome)
        if complete:
            self._link(plan, objects + plan.objects, linker)

    def _blame(self, plan: BuildPlan, job: Job, output: str) -> Attribution:
        """Finds the entries at fault, by halving where the compiler cannot say which they are."""
        blame = blame_compile(output, plan.units.get(job, Unit("", {})))
        if job.has_kernels:
            return Attribution(shared=f"{blame.shared}\n{MAY_BE_OURS}")
        suspects = [plan.wanted[symbol] for symbol in job.symbols]
        is_untraced = blame.shared and ends_inside(output, self._toolchain.torch_include)
        if not (suspects and is_untraced) or self._failure_of(plan, []):
            return blame
        while half := suspects[: len(suspects) // 2]:
            suspects = half if self._failure_of(plan, half) else suspects[len(half) :]
        if not (failure := self._failure_of(plan, suspects)):
            return blame
        return Attribution({suspects[0].symbol: _first_errors(failure)})

    def _failure_of(self, plan: BuildPlan, entries: list[Entry]) -> CompileFailed | None:
        job, _ = plan.unit_of(entries)
        self._compiles.run([job], may_invest=True)
        outcome = self._outcomes[job]
        return outcome if isinstance(outcome, CompileFailed) else None

    def _link(self, plan: BuildPlan, objects: list[Artifact], linker: Linker) -> None:
        product, started = self._cache.scratch_folder() / "product", time.time_ns()
        paths = [artifact.product for artifact in objects]
        with self._progress.task("linking"):
            blame, read = linker.link(plan.project, paths, list(plan.wanted), product)
        raise_if_disk_full(self._cache, blame.shared)
        plan.record(blame)
        if blame == Attribution():
            inputs = self._cache.merged_inputs(self._cache.fingerprints(read, started), objects)
            linked = self._cache.publish(plan.extension_key, product, inputs, plan.wanted)
            plan.use(linked)
