"""Loads the selected cases, builds them together, and then checks them one at a time."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TypeGuard

import torch

from parity.codegen.unit import render_unit
from parity.compiler.build import build
from parity.compiler.cache import Cache
from parity.compiler.plan import Extension
from parity.compiler.progress import Progress
from parity.judge.expectations import Expectation
from parity.model.case import Case, Declaration, Entry, Project
from parity.model.errors import WorkerLost
from parity.model.result import Result
from parity.report.differences import Explain
from parity.session.check import check
from parity.session.devices import works_in_a_fork
from parity.session.failures import stopped_by
from parity.sides.accelerator import running_on
from parity.sides.built import BuiltPorts
from parity.sides.cpp import backend_on
from parity.sides.worker import Worker, threads_per_side
from parity.system.forks import earlier
from parity.system.sanitizers import sanitizer_environment
from parity.system.spare import Spare
from parity.system.toolchain import Toolchain
from parity.values import spool
from parity.values.seeding import isolated, seed_of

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
                self._sanitizers if project.is_sanitized else None,
            )
        return self._workers[project, device]

    def _confirmed(
        self, case: Case, worker: Worker, explain: Explain, blank: Result, seed: int
    ) -> Result:
        """A crash counts only in a worker that has run no other case."""
        is_used = worker.is_running
        worker.allow(self._timeout)
        try:
            with isolated(seed, torch.get_default_dtype()):
                result = check(
                    case, backend_on(worker, self._spare), explain, blank, raises_a_crash=is_used
                )
        except WorkerLost as lost:
            if not (is_used and lost.is_crash_of_cpp):
                raise
            worker.stop()
            result = self._confirmed(case, worker, explain, blank, seed)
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

    def check(
        self, declaration: Declaration, blank: Result, expectation: Expectation
    ) -> tuple[Result, str]:
        """The result on the device that `blank` names, and what C++ printed."""
        case = self._cases[declaration]
        if isinstance(case, Exception):
            return stopped_by(case, blank), ""
        self._fork_while_clean(blank.device)
        seed = seed_of(declaration.name)
        if self._built and _is_built(case):
            backend, notes = (
                self._built.backend(blank.device),
                [_NOT_SANITIZED] * bool(self._sanitizers),
            )
            with isolated(seed, torch.get_default_dtype()):
                result = self._guarded(
                    partial(check, case, backend, expectation.explain), case, blank
                )
            return replace(result, notes=(*result.notes, *notes)), ""
        if message := self._build_error(declaration, case):
            return replace(blank, status="build_error", message=message), ""

        worker = self._worker(case.project, blank.device)
        if expectation.may_crash:  # which a used worker would have to run twice
            worker.stop()
        run = partial(self._confirmed, case, worker, expectation.explain, seed=seed)
        result = self._guarded(run, case, blank)
        asserts = {"C++": worker.asserts, "Python": len(earlier.lessons)}
        result = replace(
            result,
            asserts={side: count for side, count in asserts.items() if count},
            restart_seconds=round(worker.restart_seconds + earlier.seconds, 2),
        )
        return result, worker.take_output()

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
