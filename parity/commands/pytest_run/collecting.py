"""The hooks that collect every declared case, and fail the run for one that cannot be collected.

This imports no torch until a case has been declared.
"""

from __future__ import annotations

import os
from collections.abc import Generator, Sequence
from contextlib import nullcontext, suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any

import pytest

from parity.commands.pytest_run.fixtures import UsersFixtures
from parity.commands.pytest_run.homes import Homes
from parity.core.model.declarations import Declaration, Declarations, Origin, cases_of, ledger
from parity.core.system.heap import scanning_only_young_objects

if TYPE_CHECKING:
    from parity.commands.pytest_run.item_maker import ItemMaker

_SHOWN = 5
_IN_NO_TEST_MODULE = (
    "pytest collects cases from test modules only. Move the suite to the top level of one, or "
    "import it there by its name."
)
_TOO_LATE = (
    "A test or a fixture runs after pytest has collected the cases. Declare each case at the top "
    "level of the test module: use a loop there in the place of `parametrize`, and an autouse "
    "fixture for what has to be set up."
)


def _never_run(cases: Sequence[Origin], remedy: str) -> str:
    from parity.commands.pytest_run.items import place_of

    lines = [f"  {o.declared.name}, declared at {place_of(o.declared)}" for o in cases[:_SHOWN]]
    if len(cases) > _SHOWN:
        lines.append(f"  and {len(cases) - _SHOWN} more")
    return "\n".join(["These parity cases would never run:", *lines, remedy])


def _names_parity(collector: pytest.Collector) -> bool:
    with suppress(OSError):
        return isinstance(collector, pytest.Module) and b"parity" in collector.path.read_bytes()
    return False


class Collecting:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._homes = Homes(config)
        # Made early, because pytest 8.0 adds the autouse fixtures to the `usefixtures` option.
        self._users_fixtures = UsersFixtures(config)
        self._searched: set[pytest.Collector] = set()  # in which pytest has looked for tests
        self._has_items: set[pytest.Collector] = set()

    @cached_property
    def _maker(self) -> ItemMaker:
        from parity.commands.pytest_run.checker import Checker
        from parity.commands.pytest_run.item_maker import ItemMaker

        checker = Checker(self._config, self._users_fixtures)
        self._config.pluginmanager.register(checker)
        return ItemMaker(checker)

    def _items(self, holder: pytest.Module | pytest.Class, cases: list[Declaration]) -> list[Any]:
        if not cases:
            return []
        self._homes.note_collected(cases)
        self._has_items.add(holder)
        return self._maker.items(holder, cases)

    @pytest.hookimpl(tryfirst=True)
    def pytest_pycollect_makeitem(
        self, collector: pytest.Module | pytest.Class, obj: object
    ) -> list[Any] | None:
        self._searched.add(collector)
        if issubclass(type(obj), Declarations):  # `isinstance` would wake a lazy object
            return self._items(collector, cases_of(obj))  # type: ignore[arg-type]
        return None

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_make_collect_report(
        self, collector: pytest.Collector
    ) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        """Adds the cases that no name of the module or class leads to."""
        # Such a module imports torch, whose objects the collector would scan again and again.
        with scanning_only_young_objects() if _names_parity(collector) else nullcontext():
            report = yield
        if not isinstance(collector, pytest.Module | pytest.Class):
            return report
        if not report.passed:
            self._homes.note_left_out(collector)
        elif collector in self._searched or isinstance(collector, pytest.Class):
            try:
                cases = self._homes.cases_in(collector, report.result)
                report.result += self._items(collector, cases)
            except collector.CollectError as error:
                report = pytest.CollectReport(collector.nodeid, "failed", str(error), [])
        if collector in self._has_items:
            self._maker.forget(collector)
        return report

    def _homeless_news(self) -> list[Origin]:
        return list(filter(self._homes.is_homeless, ledger.take_news()))

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_modifyitems(self, session: pytest.Session) -> None:
        """Reports the cases that nothing has collected as an error of collection."""
        if cases := self._homeless_news():
            file = os.path.relpath(cases[0].file, self._config.rootpath)
            report = pytest.CollectReport(file, "failed", _never_run(cases, _IN_NO_TEST_MODULE), [])
            session.ihook.pytest_collectreport(report=report)

    def _fail_for_late_cases(self) -> Generator[None]:
        try:
            yield
        finally:
            cases = self._homeless_news()
        if cases:
            pytest.fail(_never_run(cases, _TOO_LATE), pytrace=False)

    # There is no check after the setup, as the test may yet iterate over a fixture's suite.
    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self) -> Generator[None]:
        return (yield from self._fail_for_late_cases())

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_teardown(self) -> Generator[None]:
        return (yield from self._fail_for_late_cases())
