"""Loads the selected cases, builds them together, and then checks them one at a time."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TypeGuard

import torch

from parity.build.codegen.unit import render_unit
from parity.build.compiler.build import build
from parity.build.compiler.cache import Cache
from parity.build.compiler.own_files import own_files, stale_archives
from parity.build.compiler.plan import Extension
from parity.build.compiler.progress import Progress
from parity.core.model.case import Case, Entry, Project
from parity.core.model.declarations import Declaration
from parity.core.model.errors import WorkerLost
from parity.core.model.result import Result
from parity.core.system.forks import earlier
from parity.core.system.libraries import newer_standard_library
from parity.core.system.sanitizers import sanitizer_environment
from parity.core.system.spare import Spare
from parity.core.system.toolchain import Toolchain
from parity.core.values import spool
from parity.core.values.seeding import isolated, seed_of
from parity.engine.devices import works_in_a_fork
from parity.engine.examination import check
from parity.engine.failures import stopped_by
from parity.engine.sides.accelerator import running_on
from parity.engine.sides.built import BuiltPorts
from parity.engine.sides.cpp import backend_on
from parity.engine.sides.side import Backend
from parity.engine.sides.worker import Worker, threads_per_side
from parity.libtorch.expectations import Expectation
from parity.ports.record.request import Wish, record

_UNCONFIRMED = (
    "C++ crashed once, but not again in a fresh worker: an earlier case may have damaged memory or "
    "left a thread running"
)
_NOT_SANITIZED = "it is built already, so --parity-sanitize does not reach it"


@contextmanager
def _in_folder(case: Case) -> Iterator[None]:
    previous = Path.cwd()
    os.chdir(case.port.folder if case.port else previous)
    try:
        yield
    finally:
        os.chdir(previous)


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
        self.threads = threads_per_side()
        self._cases: dict[Declaration, Case | Exception] = {}
        self._entries: dict[Project, dict[str, Entry]] = defaultdict(dict)
        self._extensions: dict[Project, Extension] = {}
        self._workers: dict[tuple[Project, str], Worker] = {}
        self._first_cases: dict[Project, str] = {}
        self._own: dict[Project, list[Path]] = {}
        self._spare: Spare | None = None
        spool.folder()  # made here, so that this process deletes it and no fork has to

    def _as_configured(self, case: Case) -> Case:
        if self._sanitizers and (case.port or case.project != Project()):
            return replace(case, project=replace(case.project, is_sanitized=True))
        return case

    def load(self, declarations: Iterable[Declaration]) -> None:
        for declaration in dict.fromkeys(declarations):
            try:
                with isolated(seed_of(declaration.name), torch.get_default_dtype()):
                    case = self._cases[declaration] = self._as_configured(declaration.load())
            except Exception as error:
                self._cases[declaration] = error
                continue
            if not _is_built(case):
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

    def _worker(self, project: Project, device: str) -> Worker:
        # Cases come suite by suite, so idle workers would only hold memory.
        for key in [key for key in self._workers if key[0] not in (project, Project())]:
            self._workers.pop(key).close()
        if (project, device) not in self._workers:
            library = self._extensions[project].library
            assert library
            self._workers[project, device] = Worker(
                library,
                self._toolchain.torch_lib if project.libtorch else None,
                device,
                self.threads,
                self._variables(project),
            )
        return self._workers[project, device]

    def _confirmed(self, run: Callable[..., Result], worker: Worker, blank: Result) -> Result:
        """A crash counts only in a worker that has run no other case."""
        is_used = worker.is_running
        worker.allow(self._timeout)
        try:
            result = run(blank, raises_a_crash=is_used)
        except WorkerLost as lost:
            if not (is_used and lost.is_crash_of_cpp):
                raise
            worker.stop()
            result = self._confirmed(run, worker, blank)
            is_gone = result.status != "crash" and not lost.by_assert
            return replace(result, notes=(*result.notes, *[_UNCONFIRMED] * is_gone))
        if result.status == "crash":  # with other luck, the same fault damages memory and goes on
            worker.stop()
        return result

    def _fork_while_clean(self, device: str) -> None:
        """Before the first case of any kind, after which no fork could use an accelerator."""
        # Only the derived cases have bad inputs.
        if not self._spare and any(declared.source == "derived" for declared in self._cases):
            self._spare = Spare()
        if not self._built and (built := list(filter(_is_built, self._cases.values()))):
            self._built = BuiltPorts(built, self.threads, self._timeout, works_in_a_fork([device]))

    def _guarded(self, run: Callable[[Result], Result], case: Case, blank: Result) -> Result:
        threads = torch.get_num_threads()
        torch.set_num_threads(self.threads)
        try:
            with _in_folder(case), running_on(blank.device):
                return run(blank)
        except Exception as error:
            return stopped_by(error, blank)
        finally:
            torch.set_num_threads(threads)

    def _own_files(self, project: Project) -> list[Path]:
        if project not in self._own:
            inputs = self._extensions[project].inputs if project != Project() else ()
            self._own[project] = own_files(inputs, self._toolchain)
        return self._own[project]

    def loaded(self, declaration: Declaration) -> tuple[Case | Exception, Extension | None]:
        case = self._cases[declaration]
        is_compiled = isinstance(case, Case) and not _is_built(case)
        return case, self._extensions.get(case.project) if is_compiled else None  # type: ignore[union-attr]

    def _check_compiled(
        self, case: Case, blank: Result, expectation: Expectation, wish: Wish | None
    ) -> tuple[Result, str]:
        worker, own = self._worker(case.project, blank.device), self._own_files(case.project)
        if expectation.may_crash:  # which a used worker would have to run twice
            worker.stop()
        backend = backend_on(worker, self._spare)
        recording: dict[str, Any] = (
            {"afterwards": partial(record, wish, expectation, case, worker, own)} if wish else {}
        )
        run = partial(_check_alone, case, backend, expectation, own_files=own, **recording)
        result = self._guarded(partial(self._confirmed, run, worker), case, blank)
        asserts = {"C++": worker.asserts, "Python": len(earlier.fatal_errors)}
        stale = tuple(stale_archives(case.project, own))
        result = replace(
            result,
            notes=(*stale, *result.notes),
            caveats=(*stale, *result.caveats),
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
        if self._built and _is_built(case):
            run = partial(_check_alone, case, self._built.backend(blank.device), expectation)
            result, notes = (
                self._guarded(run, case, blank),
                [_NOT_SANITIZED] * bool(self._sanitizers),
            )
            return replace(result, notes=(*result.notes, *notes)), ""
        if message := self._build_error(declaration, case):
            return replace(blank, status="build_error", message=message), ""
        return self._check_compiled(case, blank, expectation, wish)

    def close(self) -> None:
        if self._spare:
            self._spare.close()
        if self._built:
            self._built.close()
        for worker in self._workers.values():
            worker.close()
        for extension in self._extensions.values():
            if extension.library:
                extension.library.close()
