"""Gathers results from test reports. Under xdist, only the controller writes anything."""

from __future__ import annotations

from collections.abc import Generator
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from parity.core.model.result import Run

# What a parity test leaves for its report, as plain data that xdist can send.
RECORD: pytest.StashKey[dict[str, Any]] = pytest.StashKey()
# In an xdist worker's output: the problem that kept it from checking anything.
STOPPED = "parity_stopped"


class Reporter:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._records: list[dict[str, Any]] = []
        self._run: Run | None = None
        self._write_error = ""
        self._worker_error = ""
        self._is_writer = not hasattr(config, "workerinput") and not config.option.collectonly

    def pytest_sessionstart(self) -> None:
        if self._is_writer and (path := self._config.getoption("parity_json")):
            from parity.core.model.errors import ParityError
            from parity.core.system.files import require_writable

            try:
                require_writable(self._config.invocation_params.dir / path)
            except ParityError as error:
                raise pytest.UsageError(str(error)) from error

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: object) -> None:
        output = getattr(node, "workeroutput", {})  # a worker that crashed has none
        self._worker_error = self._worker_error or output.get(STOPPED, "")

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self) -> Generator[None, object, object]:
        try:
            return (yield)
        finally:
            # xdist 3.5 ignores a worker's `shouldstop`, and would end with status 0.
            if self._worker_error:
                raise pytest.UsageError(self._worker_error)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if report.when == "call" and RECORD in item.stash:
            report.__dict__["parity"] = item.stash[RECORD]
        return report

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if record := getattr(report, "parity", None):
            self._records.append(record)

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        path = self._config.getoption("parity_json")
        if not self._is_writer or not (self._records or path):
            return
        from importlib.metadata import version

        from parity.core.model.errors import ParityError
        from parity.core.model.result import Run
        from parity.report.results_file import result_from, write_results

        results = sorted(
            (result_from(record["result"]) for record in self._records), key=lambda r: r.test
        )
        last: dict[str, Any] = (
            self._records[-1] if self._records else {"torch": version("torch"), "collected": 0}
        )
        self._run = Run(
            last["torch"],
            tuple(result for result in results if result.source != "self_check"),
            tuple(result for result in results if result.source == "self_check"),
            last["collected"],
            last.get("assumed_torch", ""),
        )
        try:
            if path:  # even with no results, so that no earlier run's file passes for this one's
                write_results(self._config.invocation_params.dir / path, self._run)
        except ParityError as error:
            self._write_error = str(error)
            session.exitstatus = pytest.ExitCode.USAGE_ERROR

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if self._write_error:
            terminalreporter.write_line(self._write_error, red=True)
        if self._run and self._run.cases:
            from parity.report.terminal import assumption, summary

            terminalreporter.section("parity")
            for line in [*summary(self._run.cases), *assumption(self._run)]:
                terminalreporter.write_line(line)
