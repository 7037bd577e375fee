"""`--parity-record`: workers record the cases, and the controller makes the folder at the end."""

from __future__ import annotations

import errno
import os
import random
from collections.abc import Generator
from pathlib import Path
from typing import Any

import numpy as np
import pytest
import torch

from parity.commands.pytest_run.declared_cases import DeclaredCases
from parity.core.model.errors import ParityError
from parity.core.system.toolchain import Toolchain
from parity.ports.record.assembly import cases_in, update
from parity.ports.record.folder import Staging
from parity.ports.record.merging import Scope

# The folder in which each recorded case is left.
STAGING: pytest.StashKey[Path] = pytest.StashKey()
_TO_WORKERS, _FROM_WORKERS, _CASE = "parity_staging", "parity_declared", "parity_case"
_WHOLE_RUNS = pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED
_NO_ROOM = os.strerror(errno.ENOSPC), os.strerror(errno.EDQUOT)


def _cases(count: int) -> str:
    return "1 case" if count == 1 else f"{count} cases"


class Recording:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._staging: Staging | None = None  # which only the controller has
        self._lines: list[str] = []
        self._write_error = ""
        start = config.invocation_params.dir
        self._scope = Scope(folders=[start / arg for arg in config.args])
        self._declared = DeclaredCases()
        config.pluginmanager.register(self._declared)
        if given := getattr(config, "workerinput", {}).get(_TO_WORKERS):
            config.stash[STAGING] = Path(given)
            return
        try:
            self._staging = Staging(start / config.option.parity_record)
            config.add_cleanup(self._staging.close)
            with self._staging.alone():
                cases_in(self._staging.folder)  # so that a damaged one costs no run
        except ParityError as error:
            raise pytest.UsageError(str(error)) from error
        config.stash[STAGING] = self._staging.root

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput[_TO_WORKERS] = str(self._config.stash[STAGING])

    def pytest_collectstart(self, collector: pytest.Collector) -> None:
        """Seeds the generators, so that a module draws the same inputs for every recording."""
        if isinstance(collector, pytest.Module):
            for seed in (random.seed, np.random.seed, torch.manual_seed):
                seed(0)

    def pytest_collection_finish(self) -> None:
        # As plain data, which xdist can send to the controller.
        modules = {node_id: str(path) for node_id, path in self._declared.modules.items()}
        suites = {str(path): own for path, own in self._declared.suites().items()}
        if self._staging:
            self._note_modules(modules, suites)
        else:
            self._config.workeroutput[_FROM_WORKERS] = modules, suites  # type: ignore[attr-defined]

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: object) -> None:
        output = getattr(node, "workeroutput", {})  # a worker that crashed has none
        if _FROM_WORKERS in output:
            self._note_modules(*output[_FROM_WORKERS])

    def _note_modules(self, modules: dict[str, str], suites: dict[str, list[list[str]]]) -> None:
        self._scope.modules.update({node_id: Path(path) for node_id, path in modules.items()})
        self._scope.suites.update({Path(path): own for path, own in suites.items()})

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if declared := getattr(item, "declared", None):
            report.__dict__[_CASE] = str(item.path), declared.name
        return report

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if not hasattr(report, _CASE):
            return
        module, name = getattr(report, _CASE)
        self._scope.modules[report.nodeid.partition("::")[0]] = Path(module)
        result = getattr(report, "parity", {}).get("result", {})
        outcome = result.get("recording", "")
        if outcome not in ("", "recorded"):
            self._lines.append(f"{result['id']}: {outcome}")
        if not outcome.startswith("not recorded"):
            return
        # A case that met a full disk must not pass for one that can no longer be recorded.
        signs = (*_NO_ROOM, str(self._config.stash[STAGING]))
        if any(sign in text for text in (outcome, result["message"]) for sign in signs):
            self._write_error = f"The files of {result['id']} could not be written."
        if not report.skipped or hasattr(report, "wasxfail"):
            self._scope.unrecorded[Path(module), name] = report.failed

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if not self._staging:
            return
        folder = self._config.option.parity_record
        if session.exitstatus not in _WHOLE_RUNS or session.shouldfail or session.shouldstop:
            self._lines.append(f"{folder} is as it was, since the run did not reach its end.")
            return
        try:
            self._update(self._staging, folder)
        except ParityError as error:
            self._lines.append(f"{error} So {folder} is as it was.")
            session.exitstatus = session.exitstatus or pytest.ExitCode.USAGE_ERROR

    def _update(self, staging: Staging, folder: Path) -> None:
        if self._write_error:
            raise ParityError(self._write_error)
        count, merged = update(staging, Toolchain.from_environment().runtime, self._scope)
        for name in merged.outdated:
            self._lines.append(f"{name}: keeps its earlier recording, which may be out of date")
        for name, reason in merged.removed:
            self._lines.append(f"{name}: removed, since {reason}")
        self._lines.append(f"Recorded {_cases(count)} in {folder}.")
        if merged.kept:
            self._lines.append(f"Kept {_cases(len(merged.kept))} from earlier runs.")

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        terminalreporter.section("recording")
        for line in self._lines:
            terminalreporter.write_line(line)
