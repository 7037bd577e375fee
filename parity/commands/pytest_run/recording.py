"""`--parity-record`: workers record the cases, and the controller makes the folder at the end."""

from __future__ import annotations

import random
from pathlib import Path
from typing import Any

import numpy as np
import pytest
import torch

from parity.core.model.errors import ParityError
from parity.core.system.toolchain import Toolchain
from parity.ports.record.assembly import assemble
from parity.ports.record.folder import Staging

# The folder in which each recorded case is left.
STAGING: pytest.StashKey[Path] = pytest.StashKey()
_OF_WORKERS = "parity_staging"
_WHOLE_RUNS = pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED


class Recording:
    def __init__(self, config: pytest.Config) -> None:
        self._config, self._staging = config, None
        self._lines: list[str] = []
        if given := getattr(config, "workerinput", {}).get(_OF_WORKERS):
            config.stash[STAGING] = Path(given)
            return
        try:
            self._staging = Staging(config.invocation_params.dir / config.option.parity_record)
        except ParityError as error:
            raise pytest.UsageError(str(error)) from error
        config.add_cleanup(self._staging.close)
        config.stash[STAGING] = self._staging.root

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput[_OF_WORKERS] = str(self._config.stash[STAGING])

    def pytest_collectstart(self, collector: pytest.Collector) -> None:
        """Or inputs that a test module draws would differ from one recording to the next."""
        if isinstance(collector, pytest.Module):
            for seed in (random.seed, np.random.seed, torch.manual_seed):
                seed(0)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        result = getattr(report, "parity", {}).get("result", {})
        if result.get("recording", "") not in ("", "recorded"):
            self._lines.append(f"{result['id']}: {result['recording']}")

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if not self._staging:
            return
        folder = self._config.option.parity_record
        is_whole = session.exitstatus in _WHOLE_RUNS and not (
            session.shouldfail or session.shouldstop
        )
        try:
            if not is_whole:
                self._lines.append(f"{folder} is as it was, since the run did not reach its end.")
            elif cases := assemble(self._staging, Toolchain.from_environment().runtime):
                self._lines.append(
                    f"Recorded {len(cases)} case{'s' * (len(cases) > 1)} in {folder}."
                )
            else:
                raise ParityError(f"No case could be recorded, so {folder} is as it was.")
        except ParityError as error:
            self._lines.append(str(error))
            session.exitstatus = session.exitstatus or pytest.ExitCode.USAGE_ERROR

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        terminalreporter.section("recording")
        for line in self._lines:
            terminalreporter.write_line(line)
