"""What one project still needs compiled, given what the cache holds."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import BinaryIO

import torch

from parity.build.codegen.sources import text_of
from parity.build.codegen.unit import Unit, included_files, is_c, render_unit, separate_sources
from parity.build.compiler.cache import Artifact, Cache, key_of
from parity.build.compiler.diagnostics import Attribution
from parity.build.compiler.emulation import Source, cuda_headers, emulator_job
from parity.build.compiler.objects import Job
from parity.build.compiler.tracing import TracedTarget, traced_job, tracer_job
from parity.core.model.case import Entry, Project
from parity.core.model.errors import ToolchainError, Unsupported
from parity.core.system.cuda import Cuda, cuda_toolkit
from parity.core.system.sanitizers import sanitizer_flags
from parity.core.system.toolchain import Toolchain

# In characters of generated code. Every file pays for torch's headers again, so a second file
# is worth it only above the first size; the second keeps a compile under 2.5 GB.
_WORTH_A_FILE, _LARGEST_FILE = 400_000, 540_000
_ALL_OF_TORCH = re.compile(
    r'^\s*#\s*include\s*[<"]torch/(torch|all|script|extension)\.h', re.MULTILINE
)


@dataclass
class Extension:
    """The outcome of a project's build."""

    # Held open, so that a worker can still load it after another run has evicted it.
    library: BinaryIO | None = None
    errors: dict[str, str] = field(default_factory=dict)  # by symbol
    shared_error: str = ""
    unsupported: Unsupported | None = None  # the cause of that error, if it is not the user's
    inputs: tuple[str, ...] = ()  # the files that the library was made from


def job_of_ours(label: str, files: Iterable[Path], toolchain: Toolchain) -> Job:
    # at::RecordFunction has another layout without NDEBUG, and must have libtorch's.
    text = "" if torch.version.debug else "#define NDEBUG\n"
    text += "".join(f'#include "{file}"\n' for file in sorted(files))
    return Job(label, key_of(label, toolchain.identity, text), text)


def runtime_job(toolchain: Toolchain, libtorch: bool = True) -> Job:
    folders = "core", "src" if libtorch else "plain"
    files = (file for folder in folders for file in (toolchain.runtime / folder).glob("*.cpp"))
    job = job_of_ours("runtime", files, toolchain)
    return replace(job, project=Project(libtorch=libtorch))


def _with_cuda(project: Project, cuda: Cuda) -> Project:
    """Adds the CUDA runtime, which the project's plain C++ may use too."""
    flags = (*project.cflags, "-isystem", str(cuda.home / "include"))
    return replace(project, cflags=flags, libraries=(*project.libraries, *cuda.libraries))


class BuildPlan:
    def __init__(
        self, project: Project, entries: Iterable[Entry], toolchain: Toolchain, cache: Cache
    ) -> None:
        self.extension = Extension()
        self._cuda: Cuda | None = None
        try:
            self._cuda = cuda_toolkit() if project.cuda_files and not project.runs_kernels else None
        except ToolchainError as error:  # which the run's other suites can do without
            self.extension.shared_error = str(error)
        if project.is_sanitized:
            project = replace(project, cflags=(*project.cflags, *sanitizer_flags(toolchain)))
        if project.runs_kernels:
            # Its kernels always have their hooks, so one build serves for tracing too.
            project = replace(project, is_traced=True)
        project = self.project = _with_cuda(project, self._cuda) if self._cuda else project
        self.wanted = {entry.symbol: entry for entry in entries}
        self.objects: list[Artifact] = []
        self.units: dict[Job, Unit] = {}
        self._toolchain = toolchain
        self._cache = cache
        self.runtime = runtime_job(toolchain, project.libtorch)
        kinds = project.libtorch, project.is_traced, project.is_on_stand_in, project.runs_kernels
        self._settings = project.include_dirs, project.cflags, *kinds
        frame = render_unit(project, []).text
        self._unit_key = key_of("entries", toolchain.identity, frame, self._settings)
        self._tracing = self._tracing_jobs()
        shared = [job.key for job in (self.runtime, *self._cuda_jobs(), *self._tracing)]
        self.extension_key = key_of("extension", toolchain.identity, frame, project, shared)
        # The user's code may define things, and so can be in only one of the linked files.
        self._single_unit = bool(included_files(project) or project.inline_source)

    @property
    def is_settled(self) -> bool:
        return bool(self.extension.library or self.extension.shared_error or not self.wanted)

    def _holds_all(self, symbols: frozenset[str]) -> bool:
        return symbols >= self.wanted.keys()

    def reuse_extension(self) -> None:
        if not self.is_settled and (found := self._cache.find(self.extension_key, self._holds_all)):
            self.use(found)

    def use(self, linked: Artifact) -> None:
        self.extension.library = linked.product.open("rb")
        self.extension.inputs = tuple(linked.recorded["inputs"])

    def record(self, blame: Attribution) -> None:
        self.extension.shared_error = self.extension.shared_error or blame.shared
        self.extension.errors.update(blame.by_symbol)
        for symbol in blame.by_symbol:
            del self.wanted[symbol]

    def source_jobs(self) -> list[Job]:
        project, jobs = self.project, []
        for file in separate_sources(project):
            key = key_of("source with lines", self._toolchain.identity, file, self._settings)
            # The precompiled header must not bring torch into a file that does without it.
            has_torch = project.libtorch and bool(_ALL_OF_TORCH.search(text_of([file], project)))
            text = f'#include "{file}"\n'
            jobs.append(Job(file.name, key, text, project, (), has_torch, is_c=is_c(file, project)))
        return [*self._tracing, *map(self._as_built, jobs), *self._cuda_jobs()]

    def _as_built(self, job: Job) -> Job:
        if self.project.runs_kernels:
            return replace(job, first_folders=(cuda_headers(self._cache),))
        return traced_job(job, self._toolchain) if self.project.is_traced else job

    def _tracing_jobs(self) -> list[Job]:
        if not self.project.is_traced:
            return []
        if self.project.runs_kernels:
            return [emulator_job(self._toolchain)]
        target = self.project.target
        sources = TracedTarget(target).jobs(self._toolchain) if target else []
        return [tracer_job(self._toolchain), *sources]

    def _cuda_jobs(self) -> list[Job]:
        project, cuda = self.project, self._cuda
        if project.runs_kernels:
            sources = map(Source.of, project.cuda_files)
            return [source.job(project, self._toolchain, self._cache) for source in sources]
        if not cuda:
            return []
        settings = self._settings, project.cuda_cflags
        return [
            Job(
                file.name,
                key_of("cuda", self._toolchain.identity, cuda.identity, file, settings),
                f'#include "{file}"\n',
                project,
                cuda=cuda,
            )
            for file in project.cuda_files
        ]

    def unit_jobs(self, parallel: int) -> list[Job]:
        """Keeps the objects that still serve, and packs the other entries into few files."""
        kept = [artifact for artifact in self.objects if artifact.symbols & self.wanted.keys()]
        missing = self.wanted.keys() - {symbol for artifact in kept for symbol in artifact.symbols}

        def usefulness(symbols: frozenset[str]) -> int:
            return self._holds_all(symbols) if self._single_unit else len(symbols & missing)

        while missing and (found := self._cache.find(self._unit_key, usefulness)):
            kept.append(found)
            missing -= found.symbols
        self.objects = kept

        entries = [entry for symbol, entry in self.wanted.items() if symbol in missing]
        size = sum(len(entry.code) for entry in entries)
        count = max(min(parallel, math.ceil(size / _WORTH_A_FILE)), math.ceil(size / _LARGEST_FILE))
        count = min(count, 1) if self._single_unit else count
        self.units = dict(self.unit_of(entries[index::count]) for index in range(count))
        return list(self.units)

    def unit_of(self, entries: list[Entry]) -> tuple[Job, Unit]:
        project, unit = self.project, render_unit(self.project, entries)
        label = "1 case" if len(entries) == 1 else f"{len(entries)} cases"
        symbols = tuple(unit.lines)
        job = Job(label, self._unit_key, unit.text, project, symbols, project.libtorch)
        return self._as_built(job), unit
