"""Runs compilers side by side, with a precompiled header where that pays."""

import functools
from collections.abc import Callable, Iterable
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait

from parity.build.compiler.cache import Artifact, Cache, key_of
from parity.build.compiler.lacking import needs_more_of_torch
from parity.build.compiler.objects import CompileFailed, Job, ObjectCompiler
from parity.build.compiler.progress import Progress
from parity.core.system.machine import parallel_compiles
from parity.core.system.processes import Processes
from parity.core.system.toolchain import Toolchain

# With g++, precompiling costs as much as two files, and saves two thirds of each later one.
_FILES_PER_CORE_THAT_PAY_FOR_PRECOMPILING = 3


class Compiles:
    """For use while the cache is locked."""

    def __init__(self, toolchain: Toolchain, cache: Cache, progress: Progress) -> None:
        self._toolchain = toolchain
        self._cache = cache
        self._progress = progress
        self.parallel = parallel_compiles()
        self.processes = Processes()
        self._pool = ThreadPoolExecutor(self.parallel)
        self._compiler = ObjectCompiler(toolchain, cache, self.processes)
        self.outcomes: dict[Job, Artifact | CompileFailed] = {}

    def close(self) -> None:
        self.processes.stop()
        self._pool.shutdown(cancel_futures=True)

    def reuse(self, jobs: Iterable[Job]) -> None:
        for job in jobs:
            found = (self._cache.find(each.key) for each in (job, job.fallback) if each)
            if job not in self.outcomes and (artifact := next(filter(None, found), None)):
                self.outcomes[job] = artifact

    def run(self, wanted: Iterable[Job], may_invest: bool) -> None:
        """Compiles those that have no outcome yet. `may_invest` allows a header for later runs."""
        jobs = [job for job in dict.fromkeys(wanted) if job not in self.outcomes]
        self._compile(jobs, may_invest)
        failed = (job for job in jobs if needs_more_of_torch(str(self.outcomes[job])))
        if fallbacks := {job: job.fallback for job in failed if job.fallback}:
            self._compile(list(fallbacks.values()), may_invest)
            self.outcomes |= {job: self.outcomes[fallback] for job, fallback in fallbacks.items()}

    def _compile(self, jobs: list[Job], may_invest: bool) -> None:
        prelude_job = functools.cache(self._compiler.prelude_job)
        prelude_of = {job: prelude_job(job.project) for job in jobs if job.uses_prelude}
        first: list[Job] = []
        alongside: list[Job] = []
        for prelude in dict.fromkeys(prelude_of.values()):
            if prelude in self.outcomes:
                continue
            users = [job for job, own in prelude_of.items() if own == prelude]
            has_a_source = any(not job.symbols for job in users)
            if found := self._cache.find(prelude.key):
                self.outcomes[prelude] = found
            # A source and the cases pay for it together, and the first edit is then quick.
            elif (
                self._toolchain.is_clang
                or has_a_source
                or (len(users) >= _FILES_PER_CORE_THAT_PAY_FOR_PRECOMPILING * self.parallel)
            ):
                first.append(prelude)
            # A second build on unchanged headers is someone at work, who will build again.
            elif may_invest and self._cache.find(key_of("seen", prelude.key)):
                (alongside if len(jobs) < self.parallel else first).append(prelude)

        def compile_one(job: Job) -> Artifact:
            if job in first or job in alongside:
                return self._compiler.precompile(job)
            precompiled = self.outcomes.get(prelude_of[job]) if job in prelude_of else None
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
                    self.outcomes[job] = compile_one(job)
            except CompileFailed as failure:
                self.outcomes[job] = failure

        running = {self._pool.submit(attempt, job) for job in jobs}
        while running:
            done, running = wait(running, timeout=0.25, return_when=FIRST_EXCEPTION)
            for future in done:
                future.result()
            self._progress.tick()
