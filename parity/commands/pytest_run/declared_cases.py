"""Notes every case that each test module declares, whichever of them a run selects."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Generator
from pathlib import Path

import pytest

from parity.core.model.declarations import Declarations


class DeclaredCases:
    """A plugin. It tells a case that was deleted from one that merely does not run."""

    def __init__(self) -> None:
        self.modules: dict[str, Path] = {}  # by their node ids
        self._suites: dict[Path, list[list[str]]] = {}
        self._uncollected: dict[Path, set[pytest.Collector]] = defaultdict(set)

    def suites(self) -> dict[Path, list[list[str]]]:
        """Returns the names in each suite of each module that has been collected whole."""
        return {path: own for path, own in self._suites.items() if not self._uncollected[path]}

    @pytest.hookimpl(wrapper=True)
    def pytest_pycollect_makeitem(
        self, collector: pytest.Collector, obj: object
    ) -> Generator[None, object, object]:
        suites = self._suites.setdefault(collector.path, [])
        # isinstance would wake a lazy object, such as a proxy, by asking for its class.
        if issubclass(type(obj), Declarations):
            assert isinstance(obj, Declarations)
            suites.append([declared.name for declared in obj])
        return (yield)

    # As the innermost wrapper, it sees the items before `--lf` has taken any out.
    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_make_collect_report(
        self, collector: pytest.Collector
    ) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        report = yield
        if isinstance(collector, pytest.Module):
            self.modules[collector.nodeid] = collector.path
        elif not isinstance(collector, pytest.Class):
            return report
        uncollected = self._uncollected[collector.path]
        if not report.passed:
            uncollected.add(collector)
            return report
        uncollected.discard(collector)
        # A class may hold a suite, and a node id may keep it from being collected.
        uncollected.update(node for node in report.result if isinstance(node, pytest.Class))
        # `--lf` reports a module as empty without importing it.
        if report.result or not collector.config.getoption("lf", False):
            suites = self._suites.setdefault(collector.path, [])
            known = {name for names in suites for name in names}
            for node in report.result:
                declared = getattr(node, "declared", None)
                if declared and declared.name not in known:
                    suites.append([declared.name])
        return report
