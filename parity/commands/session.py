"""Loads the selected cases, builds them together, and then checks them one at a time."""

from __future__ import annotations

import io
import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cache as cache_calls
from functools import partial
from pathlib import Path
from typing import Any, TypeGuard

import torch

from parity.build.codegen.unit import render_unit
from parity.build.compiler.build import build
from parity.build.compiler.cache import Cache
from parity.build.compiler.emulation import mentions_cuda
from parity.build.compiler.own_files import own_files, stale_libraries
from parity.build.compiler.plan import Extension
from parity.build.compiler.progress import Progress
from parity.core.model.case import Case, Entry, Project, Trial
from parity.core.model.declarations import Declaration
from parity.core.model.errors import BuildError, ParityError, WorkerLost
from parity.core.model.notes import Doubt, Note, Omission
from parity.core.model.result import Result
from parity.core.system.forks import earlier
from parity.core.system.libraries import newer_standard_library
from parity.core.system.sanitizers import sanitizer_environment
from parity.core.system.spare import Spare
from parity.core.system.toolchain import Toolchain
from parity.core.values import spool
from parity.core.values.seeding import isolated, seed_of
from parity.engine.devices import works_in_a_fork
from parity.engine.examination import Examination, check
from parity.engine.failures import stopped_by
from parity.engine.sides import stand_in
from parity.engine.sides.accelerator import running_on
from parity.engine.sides.built import BuiltPorts
from parity.engine.sides.cpp import backend_on
from parity.engine.sides.side import Backend
from parity.engine.sides.threads import on_threads, usual_threads
from parity.engine.sides.traced import TracedSide
from parity.engine.sides.worker import Worker
from parity.libtorch.expectations import Expectation
from parity.ports.record.request import Wish, record


@contextmanager
def _in_folder(case: Case) -> Iterator[None]:
    previous = Path.cwd()
    os.chdir(case.port.folder if case.port else previous)
    try:
        yield
    finally:
        os.chdir(previous)


def _traced(project: Project) -> Project:
    return replace(project, is_traced=True, is_sanitized=False)


def _is_built(case: Case | Exception) -> TypeGuard[Case]:
    return isinstance(case, Case) and bool(case.port and case.port.built)


def _check_alone(
    case: Case, backend: Backend, expectation: Expectation, blank: Result, **options: Any
) -> Result:
    with isolated(seed_of(expectation.declared.name), torch.get_default_dtype()):
        return check(case, backend, expectation.explain, blank, **options)


class Session:
    def __init__(
        self, toolchain: Toolchain, cache: Cache, timeout: float, sanitizes: bool = False
    ) -> None:
        self._sanitizers = sanitizer_environment(toolchain) if sanitizes else {}
        self._built: BuiltPorts | None = None
        self._toolchain = toolchain
        self._cache = cache
        self._timeout = timeout
        self._cases: dict[Declaration, Case | Exception] = {}
        self._entries: dict[Project, dict[str, Entry]] = defaultdict(dict)
        self._extensions: dict[Project, Extension] = {}
        self._workers: dict[tuple[Project, str], Worker] = {}
        self._first_cases: dict[Project, str] = {}
        self._own: dict[Project, tuple[Path, ...]] = {}
        self._stale: dict[Project, list[Note]] = {}
        self._spare: Spare | None = None
        self._has_bad_inputs = False  # as only the derived cases have
        self._built_cases: list[Case] = []
        self._mentions_cuda = cache_calls(mentions_cuda)
        spool.folder()  # made here, so that this process deletes it and no fork has to

    def _as_configured(self, case: Case) -> Case:
        project = case.project
        if stand_in.library_path and not _is_built(case) and self._mentions_cuda(project):
            project = replace(project, is_on_stand_in=True)
        # The emulator of kernels has hooks of its own, which rule out a sanitizer's.
        if self._sanitizers and (case.port or project != Project()) and not project.runs_kernels:
            project = replace(project, is_sanitized=True)
        return case if project is case.project else replace(case, project=project)

    def load(self, declarations: Iterable[Declaration]) -> None:
        for declaration in dict.fromkeys(declarations):
            try:
                with isolated(seed_of(declaration.name), torch.get_default_dtype()):
                    case = self._cases[declaration] = self._as_configured(declaration.load())
            except Exception as error:
                self._cases[declaration] = error
                continue
            self._has_bad_inputs |= declaration.source == "derived"
            if _is_built(case):
                self._built_cases.append(case)
            else:
                self._first_cases.setdefault(case.project, declaration.name)
                entries = (case.entry, *case.helpers)
                self._entries[case.project] |= {entry.symbol: entry for entry in entries}

    def source_text(self) -> str:
        units = (
            render_unit(project, entries.values()) for project, entries in self._entries.items()
        )
        return "\n".join(unit.text for unit in units)

    def build(self, progress: Progress) -> None:
        if self._entries:
            wanted = {project: entries.values() for project, entries in self._entries.items()}
            self._extensions = build(wanted, self._toolchain, self._cache, progress)
        for project, extension in self._extensions.items():
            inputs = () if project == Project() else extension.inputs
            self._own[project] = tuple(own_files(inputs, self._toolchain))
            self._stale[project] = [
                Doubt.STALE_LIBRARY(library=stale.library.name, source=stale.source.name)
                for stale in stale_libraries(project, self._own[project])
            ]

    def _build_error(self, declaration: Declaration, case: Case) -> str:
        extension = self._extensions[case.project]
        for entry in (case.entry, *case.helpers):
            if entry.symbol in extension.errors:
                return extension.errors[entry.symbol]
        if not extension.shared_error:
            return ""
        if (first := self._first_cases[case.project]) == declaration.name:
            return (
                f"{extension.shared_error}\nThis code is shared, so no case of the suite was built."
            )
        return f"The suite's shared C++ does not build; see {first}."

    def _variables(self, project: Project) -> dict[str, str]:
        """For the environment of its worker."""
        if project == Project():
            return {}
        variables = dict(self._sanitizers) if project.is_sanitized else {}
        # Memory from malloc's cache would not be poisoned.
        tunables = "glibc.malloc.tcache_count=0", os.environ.get("GLIBC_TUNABLES", "")
        variables["GLIBC_TUNABLES"] = ":".join(filter(None, tunables))
        if newer := newer_standard_library(project.libraries, project.cflags):
            preloaded = variables.get("LD_PRELOAD", os.environ.get("LD_PRELOAD", "")).split()
            others = [name for name in preloaded if name != newer.name]
            variables["LD_PRELOAD"] = " ".join([*others, str(newer)])
        return variables

    def _end_other_workers(self, project: Project) -> None:
        """Cases come suite by suite, so idle workers would only hold memory."""
        for key in list(self._workers):
            if key[0] == _traced(project):
                self._workers[key].stop()  # its launcher stays, and starts the next one quickly
            elif key[0] not in (project, Project()):
                self._workers.pop(key).close()

    def _worker(self, project: Project, device: str) -> Worker:
        if (project, device) not in self._workers:
            library = self._extensions[project].library
            assert library
            self._workers[project, device] = Worker(
                library,
                self._toolchain.torch_lib if project.libtorch else None,
                device,
                self._variables(project),
                names_cuda=project.is_on_stand_in,
            )
        return self._workers[project, device]

    def _traced_worker(self, case: Case, device: str) -> Worker:
        """Builds a suite once more, the first time that one of its cases needs that."""
        project = _traced(case.project)
        if project not in self._extensions:
            errors = self._extensions[case.project].errors
            entries = [e for e in self._entries[case.project].values() if e.symbol not in errors]
            quiet = Progress(io.StringIO())  # pytest is in the middle of a line
            self._extensions |= build({project: entries}, self._toolchain, self._cache, quiet)
        extension = self._extensions[project]
        if error := extension.errors.get(case.entry.symbol, extension.shared_error):
            raise BuildError(error)
        return self._worker(project, device)

    def _traced_side(self, device: str, case: Case, trial: Trial) -> TracedSide:
        worker = self._traced_worker(case, device)
        worker.allow(self._timeout)
        return TracedSide(worker, case, trial)

    def _confirmed(
        self, run: Callable[..., Result], worker: Worker, notes: list[Note], blank: Result
    ) -> Result:
        """A crash is laid on the case only in a worker that has run no other."""
        is_used = worker.is_running
        worker.allow(self._timeout)
        try:
            result = run(blank, raises_a_crash=is_used, notes=notes)
        except WorkerLost as lost:
            if not (is_used and lost.is_crash_of_cpp):
                raise
            worker.stop()
            doubts = [] if lost.by_assert else [Doubt.CRASHED_ONCE(side="C++")]
            return self._confirmed(run, worker, [*notes, *doubts], blank)
        if result.status == "crash":  # with other luck, the same fault damages memory and goes on
            worker.stop()
        return result

    def _fork_while_clean(self, device: str) -> None:
        """Before the first case of any kind, after which no fork could use an accelerator."""
        if self._has_bad_inputs and not self._spare:
            self._spare = Spare()
        if self._built_cases and not self._built:
            self._built = BuiltPorts(self._built_cases, self._timeout, works_in_a_fork([device]))

    def _guarded(self, run: Callable[[Result], Result], case: Case, blank: Result) -> Result:
        try:
            with on_threads(usual_threads()), _in_folder(case), running_on(blank.device):
                return run(blank)
        except Exception as error:
            return stopped_by(error, blank)

    def loaded(self, declaration: Declaration) -> tuple[Case | Exception, Extension | None]:
        case = self._cases[declaration]
        is_compiled = isinstance(case, Case) and not _is_built(case)
        return case, self._extensions.get(case.project) if is_compiled else None  # type: ignore[union-attr]

    def _check_compiled(
        self,
        case: Case,
        blank: Result,
        expectation: Expectation,
        wish: Wish | None,
        notes: list[Note],
    ) -> tuple[Result, str]:
        self._end_other_workers(case.project)
        worker = self._worker(case.project, blank.device)
        case = replace(case, own_files=self._own[case.project])
        if expectation.may_crash:  # which a used worker would have to run twice
            worker.stop()

        def recorded(result: Result, exam: Examination) -> Result:
            if not wish:
                return result
            is_expected = expectation.verdict(result).outcome == "xfail"
            return record(wish, expectation.declared, worker, is_expected, result, exam)

        notes += self._stale[case.project]
        backend = backend_on(worker, self._spare)
        project = case.project
        if project.files or project.target or project.runs_kernels:  # other code has no line
            traced = partial(self._traced_side, blank.device)
            backend = replace(backend, traced=traced, runs_kernels=project.runs_kernels)
        if project.runs_kernels:  # both workers are needed, and can load torch side by side
            with suppress(ParityError):  # which is reported where the traced side is asked for
                self._traced_worker(case, blank.device)
        if self._sanitizers and project.runs_kernels:
            notes.append(Omission.NOT_SANITIZED())
        run = partial(_check_alone, case, backend, expectation, afterwards=recorded)
        result = self._guarded(partial(self._confirmed, run, worker, notes), case, blank)
        asserts = {"C++": worker.asserts, "Python": len(earlier.fatal_errors)}
        result = replace(
            result,
            asserts={side: count for side, count in asserts.items() if count},
            restart_seconds=round(worker.restart_seconds + earlier.seconds, 2),
        )
        return result, worker.take_output()

    def check(
        self,
        declaration: Declaration,
        blank: Result,
        expectation: Expectation,
        wish: Wish | None = None,
    ) -> tuple[Result, str]:
        """The result on the device that `blank` names, and what C++ printed."""
        case = self._cases[declaration]
        if isinstance(case, Exception):
            return stopped_by(case, blank), ""
        self._fork_while_clean(blank.device)
        notes = [Doubt.CRASHED_ONCE(side="Python")] if earlier.crash else []
        if self._built and _is_built(case):
            if self._sanitizers:
                notes.append(Omission.NOT_SANITIZED())
            backend = self._built.backend(blank.device)
            run = partial(_check_alone, case, backend, expectation, notes=notes)
            return self._guarded(run, case, blank), ""
        if unsupported := self._extensions[case.project].unsupported:
            return stopped_by(unsupported, blank), ""
        if message := self._build_error(declaration, case):
            return stopped_by(BuildError(message), blank), ""
        return self._check_compiled(case, blank, expectation, wish, notes)

    def end_workers(self) -> None:
        """Ends the processes in which ports run. The next case starts new ones."""
        if self._built:
            self._built.close()
            self._built = None
        while self._workers:
            self._workers.popitem()[1].close()

    def close(self) -> None:
        if self._spare:
            self._spare.close()
        self.end_workers()
        for extension in self._extensions.values():
            if extension.library:
                extension.library.close()
