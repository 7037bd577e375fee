"""Builds the extensions of a run, in rounds: each one drops the entries that failed in the last."""

import functools
import time
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait

from parity.build.codegen.unit import Unit
from parity.build.compiler.cache import NEVER_FRESH, Artifact, Cache, key_of
from parity.build.compiler.diagnostics import Attribution, blame_compile, ends_inside
from parity.build.compiler.linker import Linker
from parity.build.compiler.objects import CompileFailed, Job, ObjectCompiler, raise_if_disk_full
from parity.build.compiler.plan import BuildPlan, Extension
from parity.build.compiler.progress import Progress
from parity.core.model.case import Entry, Project
from parity.core.model.errors import ToolchainError
from parity.core.system.machine import parallel_compiles
from parity.core.system.processes import Processes
from parity.core.system.toolchain import INSTALL_COMPILER, Toolchain

# With g++, precompiling costs as much as two files, and saves two thirds of each later one.
_FILES_PER_CORE_THAT_PAY_FOR_PRECOMPILING = 3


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
        self._parallel = parallel_compiles()
        self._processes = Processes()
        self._pool = ThreadPoolExecutor(self._parallel)
        self._compiler = ObjectCompiler(toolchain, cache, self._processes)
        self._outcomes: dict[Job, Artifact | CompileFailed] = {}

    def run(self, plans: list[BuildPlan]) -> None:
        try:
            linker = Linker(self._toolchain, self._processes)
            is_first_round = True
            while pending := _unsettled(plans):
                self._round(pending, linker, is_first_round)
                is_first_round = False
        finally:
            self._processes.stop()
            self._pool.shutdown(cancel_futures=True)

    def _round(self, plans: list[BuildPlan], linker: Linker, is_first: bool) -> None:
        shared = [plan.runtime for plan in plans]
        sources = {plan: plan.source_jobs() for plan in plans}
        for job in [*shared, *(job for jobs in sources.values() for job in jobs)]:
            if job not in self._outcomes and (found := self._cache.find(job.key)):
                self._outcomes[job] = found
        jobs = [job for plan in plans for job in plan.unit_jobs(self._parallel) + sources[plan]]
        self._compile(
            [job for job in dict.fromkeys(jobs + shared) if job not in self._outcomes], is_first
        )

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
        for job in [*support, *plan.units]:
            outcome = self._outcomes[job]
            if isinstance(outcome, CompileFailed):
                plan.record(self._blame(plan, job, str(outcome)))
                complete = False
            else:
                (plan.objects if job in plan.units else objects).append(outcome)
        if complete:
            self._link(plan, objects + plan.objects, linker)

    def _blame(self, plan: BuildPlan, job: Job, output: str) -> Attribution:
        """Finds the entries at fault, by halving where the compiler cannot say which they are."""
        blame = blame_compile(output, plan.units.get(job, Unit("", {})))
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
        if job not in self._outcomes:
            self._compile([job], may_invest=True)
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
            inputs = self._cache.fingerprints(read, started)
            for artifact in objects:
                for path, fingerprint in artifact.inputs().items():
                    # Objects that saw two versions of one file make a library that is never fresh.
                    agree = inputs.setdefault(path, fingerprint)[1] == fingerprint[1]
                    inputs[path] = fingerprint if agree else NEVER_FRESH
            linked = self._cache.publish(plan.extension_key, product, inputs, plan.wanted)
            plan.use(linked)

    def _compile(self, jobs: list[Job], may_invest: bool) -> None:
        prelude_job = functools.cache(self._compiler.prelude_job)
        prelude_of = {job: prelude_job(job.project) for job in jobs if job.uses_prelude}
        first: list[Job] = []
        alongside: list[Job] = []
        for prelude in dict.fromkeys(prelude_of.values()):
            if prelude in self._outcomes:
                continue
            users = [job for job, own in prelude_of.items() if own == prelude]
            has_a_source = any(not job.symbols for job in users)
            if found := self._cache.find(prelude.key):
                self._outcomes[prelude] = found
            # A source and the cases pay for it together, and the first edit is then quick.
            elif (
                self._toolchain.is_clang
                or has_a_source
                or (len(users) >= _FILES_PER_CORE_THAT_PAY_FOR_PRECOMPILING * self._parallel)
            ):
                first.append(prelude)
            # A second build on unchanged headers is someone at work, who will build again.
            elif may_invest and self._cache.find(key_of("seen", prelude.key)):
                (alongside if len(jobs) < self._parallel else first).append(prelude)

        def compile_one(job: Job) -> Artifact:
            if job in first or job in alongside:
                return self._compiler.precompile(job)
            precompiled = self._outcomes.get(prelude_of[job]) if job in prelude_of else None
            if isinstance(precompiled, Artifact):
                return self._compiler.compile(job, precompiled)
            artifact = self._compiler.compile(job, None)
            if job.symbols and job.uses_prelude:
                self._remember_headers(prelude_of[job], artifact)
            return artifact

        waiting = [job for job in jobs if prelude_of.get(job) in first]
        self._run_all(
            compile_one, [*first, *alongside, *(job for job in jobs if job not in waiting)]
        )
        self._run_all(compile_one, waiting)

    def _remember_headers(self, prelude: Job, compiled: Artifact) -> None:
        folders = tuple(map(str, [*self._toolchain.include_dirs, *prelude.project.include_dirs]))
        headers = {
            path: seen for path, seen in compiled.inputs().items() if path.startswith(folders)
        }
        marker = self._cache.scratch_folder() / "marker"
        marker.touch()
        self._cache.publish(key_of("seen", prelude.key), marker, headers)

    def _run_all(self, compile_one: Callable[[Job], Artifact], jobs: list[Job]) -> None:
        def attempt(job: Job) -> None:
            try:
                with self._progress.task(f"compiling {job.label}"):
                    self._outcomes[job] = compile_one(job)
            except CompileFailed as failure:
                self._outcomes[job] = failure

        running = {self._pool.submit(attempt, job) for job in jobs}
        while running:
            done, running = wait(running, timeout=0.25, return_when=FIRST_EXCEPTION)
            for future in done:
                future.result()
            self._progress.tick()
