"""Builds the selected cases together, and gets the result of each from a worker."""

from __future__ import annotations

import gc
import sys
from collections import Counter
from collections.abc import Generator
from dataclasses import asdict, replace
from typing import Any

import pytest
import torch

from parity.build.compiler.cache import Cache
from parity.build.compiler.plan import Extension
from parity.build.compiler.progress import Progress
from parity.commands.pytest_run.fixtures import UsersFixtures
from parity.commands.pytest_run.items import ParityItem, failing, short_path
from parity.commands.pytest_run.recording import STAGING
from parity.commands.pytest_run.reporting import RECORD, STOPPED
from parity.commands.pytest_run.workers import PythonWorkers
from parity.commands.session import Session
from parity.core.model.case import Case, Project
from parity.core.model.declarations import Declaration
from parity.core.model.errors import CaseError, ParityError
from parity.core.model.result import Result
from parity.core.system.forks import Death, WorkerUnusable
from parity.core.system.machine import cores
from parity.core.system.toolchain import Toolchain
from parity.engine.devices import chosen_devices, require_available, works_in_a_fork
from parity.engine.failures import python_lost, stopped_by
from parity.libtorch.expectations import Expectation, Verdict
from parity.libtorch.known import KnownDifference, assumed_torch, bundled_known
from parity.libtorch.tracker_file import Tracker, read_tracker
from parity.ports.record.request import Wish, explained

_WORTH_MORE_WORKERS, _MOST_WORKERS = 100, 4  # cases; processes
# What an original may raise to end its test. They cannot be pickled, so they travel by number.
_ENDINGS = pytest.skip.Exception, pytest.xfail.Exception, pytest.fail.Exception
_OF_NO_API = "self_check", "workaround"
_NO_FORK = "the Python side ran inside pytest, whose use of the accelerator rules out a worker"
_SPOILED = "The Python side ran inside pytest, where the device stays unusable after that."
_NOT_LOADED_AGAIN = (
    "A fixture changes the default dtype, so the case had to be loaded again. If its `inputs` or "
    "`calls` can be read only once, make them a list."
)

# A result and what C++ printed, or the number of an ending and its reason.
Checked = tuple[Result | int, str]


def _is_self_check(item: pytest.Item) -> bool:
    return isinstance(item, ParityItem) and item.declared.source == "self_check"


class Checker:
    """The state that all cases of a run share. It becomes a plugin once a case is collected."""

    def __init__(self, config: pytest.Config, users_fixtures: UsersFixtures) -> None:
        gc.freeze()  # torch's objects last for the whole run, so scanning them is in vain
        self._config = config
        self.devices = chosen_devices(config.getoption("parity_device"))
        self._api_cases: Counter[tuple[str, str]] = Counter()
        self._session: Session | None = None
        self._items: list[ParityItem] = []
        self._workers: PythonWorkers[Checked] | None = None
        self._notes: tuple[str, ...] = ()
        self._known: list[KnownDifference] = []
        self._tracker: Tracker | None = None
        self._users_fixtures = users_fixtures
        self._active_fixtures: set[pytest.FixtureDef[Any]] = set()  # of the user's
        self._is_in_a_case = False
        self._dtype_at_load = torch.get_default_dtype()
        self._reloaded_as: dict[Declaration, torch.dtype] = {}

    def count(self, item: ParityItem) -> None:
        """Counts a collected item, so that the results can say whether an API ran in whole."""
        if item.declared.source not in _OF_NO_API:
            self._api_cases[item.declared.api, item.device] += 1

    @pytest.hookimpl(wrapper=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> Generator[None]:
        """Keeps the self-checks from `-k` and `-m`, unless the run consists of nothing else."""
        checks = [item for item in items if _is_self_check(item)]
        if len(checks) == len(items):
            return (yield)
        items[:] = [item for item in items if not _is_self_check(item)]
        yield
        if any(isinstance(item, ParityItem) for item in items):
            items[:0] = checks

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        try:
            self._prepare(session)
            return (yield)
        finally:
            self.close()

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        self._is_in_a_case = isinstance(item, ParityItem)
        self._users_fixtures.note_requests(item)
        # A test of another kind may change what the originals refer to. Those that run ahead
        # refer to nothing of the user's.
        if not self._is_in_a_case and self._workers and not self._workers.runs_ahead:
            self._renew_workers()

    @pytest.hookimpl(tryfirst=True)
    def pytest_fixture_setup(self, fixturedef: pytest.FixtureDef[Any]) -> None:
        if fixturedef in self._users_fixtures:
            self._active_fixtures.add(fixturedef)
            if self._is_in_a_case or fixturedef.scope != "function":
                self._renew_workers()

    def pytest_fixture_post_finalizer(self, fixturedef: pytest.FixtureDef[Any]) -> None:
        if fixturedef in self._active_fixtures:
            self._active_fixtures.remove(fixturedef)
            if self._is_in_a_case or fixturedef.scope != "function":
                self._renew_workers()

    def _renew_workers(self) -> None:
        """Ends the workers, each of which has the state of pytest at the time when it started."""
        if self._workers and self._session:
            self._workers.renew()
            self._session.end_workers()

    def _follow_default_dtype(self, declared: Declaration) -> None:
        """Loads a case again if a fixture has changed the default dtype, which loading fixes."""
        assert self._session
        dtype = torch.get_default_dtype()
        if dtype == self._reloaded_as.get(declared, self._dtype_at_load):
            return
        if isinstance(self._session.loaded(declared)[0], Exception):
            return
        self._session.load([declared])
        self._renew_workers()
        self._reloaded_as[declared] = dtype
        if isinstance(error := self._session.loaded(declared)[0], Exception):
            pytest.fail(f"{error}\n{_NOT_LOADED_AGAIN}", pytrace=False)

    def _prepare(self, session: pytest.Session) -> None:
        """Loads and builds everything that was selected. A problem of the machine ends the run."""
        items = [i for i in session.items if isinstance(i, ParityItem) and i.device in self.devices]
        option = self._config.option
        is_stopping = session.testsfailed and not option.continue_on_collection_errors
        if not items or is_stopping or (option.collectonly and not option.parity_print_cpp):
            return
        try:
            self._load(items)
            assert self._session
            if option.parity_print_cpp:
                self._print(self._session.source_text())
            if not option.collectonly:
                require_available(self.devices)
                self._session.build(Progress(sys.stderr))
                self._start_workers(items, session.items)
        except ParityError as error:
            if not hasattr(self._config, "workerinput"):
                raise pytest.UsageError(str(error)) from error
            # An xdist worker cannot end the run itself; the controller raises this once.
            session.shouldstop = self._config.workeroutput[STOPPED] = str(error)  # type: ignore[attr-defined]
            self.close()

    def _bears_any_order(self, item: pytest.Item) -> bool:
        """Tells whether a test runs none of the user's code, which may build on an earlier one."""
        if not isinstance(item, ParityItem):
            return False
        if item.declared.source != "user" or not (loaded := self.loaded(item)):
            return True
        case = loaded[0]
        return (
            item.declared.runs_only_torch and isinstance(case, Case) and case.project == Project()
        )

    def _gains_from_more_workers(self, items: list[ParityItem], tests: list[pytest.Item]) -> bool:
        """The Python side bounds a long run, unless pytest-xdist spreads it already."""
        if len(items) < _WORTH_MORE_WORKERS or hasattr(self._config, "workerinput"):
            return False
        is_bundled = all(item.declared.source != "user" for item in items)
        return is_bundled or all(map(self._bears_any_order, tests))

    def _start_workers(self, items: list[ParityItem], tests: list[pytest.Item]) -> None:
        assert self._session
        option, count = self._config.option, 1
        if getattr(option, "usepdb", False) or getattr(option, "trace", False):
            count = 0
        elif self._gains_from_more_workers(items, tests):
            count = min(cores(), _MOST_WORKERS)
        self._items = items
        for number, item in enumerate(items):
            item.number = number
        self._workers = PythonWorkers(
            self._run, count, option.parity_timeout, range(len(items)), self._may_fork
        )

    def _may_fork(self) -> bool:
        self._notes = () if works_in_a_fork(self.devices) else (_NO_FORK,)
        return not self._notes

    def _print(self, text: str) -> None:
        if not hasattr(self._config, "workerinput"):
            self._config.get_terminal_writer().line(f"\n{text}")
        elif self._config.workerinput["workerid"] == "gw0":
            print(text, file=sys.stderr)  # xdist discards a worker's stdout

    def _load(self, items: list[ParityItem]) -> None:
        config = self._config
        timeout = config.getoption("parity_timeout")
        if not timeout > 0:
            raise ParityError(f"--parity-timeout must be above 0, not {timeout:g}.")
        self._known = bundled_known()
        given, configured = config.getoption("parity_tracker"), config.getini("parity_tracker")
        if given or configured:
            ini_folder = config.inipath.parent if config.inipath else config.rootpath
            path = config.invocation_params.dir / given if given else ini_folder / configured
            self._tracker = read_tracker(path)
            for item in items:
                api = item.declared.api
                if item.declared.is_dict and "::" in api and api not in self._tracker.rows:
                    message = (
                        f"{short_path(path)} has no row for {api}. Add the line `{api}|Yes|No`."
                    )
                    item.declared = failing(item.declared, message)
        toolchain, cache = Toolchain.from_environment(), Cache.from_environment()
        sanitizes = config.getoption("parity_sanitize")
        self._session = Session(toolchain, cache, timeout, sanitizes)
        self._session.load(item.declared for item in items)
        self._dtype_at_load = torch.get_default_dtype()

    def _expectation(self, item: ParityItem) -> Expectation:
        declared = item.declared
        row = self._tracker.rows.get(declared.api) if self._tracker and declared.is_dict else None
        return Expectation(declared, self._known, bool(row and not row.implementation), item.device)

    def _blank(self, item: ParityItem) -> Result:
        declared = item.declared
        return Result(
            item.name,
            declared.api,
            item.device,
            "error",
            source=declared.source,
            test=item.nodeid,
            api_cases=self._api_cases[declared.api, item.device],
        )

    def _wish(self, item: ParityItem) -> Wish | None:
        """Asks for a recording of a case on the first of its devices and parameters."""
        folder, declared = self._config.stash.get(STAGING, None), item.declared
        if not folder or declared.source == "self_check":
            return None
        first = next(other for other in self._items if other.declared is declared)
        return Wish(folder) if item is first else None

    def _run(self, number: int) -> Checked:
        assert self._session
        item = self._items[number]
        expectation = self._expectation(item)
        try:
            return self._session.check(
                item.declared, self._blank(item), expectation, self._wish(item)
            )
        except _ENDINGS as ending:
            self._session.end_workers()  # which may be in the middle of a call
            return _ENDINGS.index(type(ending)), ending.msg or ""

    def _result(self, item: ParityItem) -> tuple[Result, str]:
        assert self._workers
        try:
            answer = self._workers.answer(item.number)
        except WorkerUnusable as unusable:
            return stopped_by(CaseError(f"{unusable.error}\n{_SPOILED}"), self._blank(item)), ""
        if isinstance(answer, Death):
            lost = python_lost(answer, self._config.option.parity_timeout)
            return stopped_by(lost, self._blank(item)), ""
        result, text = answer
        if isinstance(result, int):
            raise _ENDINGS[result](text)
        if result.test != item.nodeid:
            raise RuntimeError(f"The worker answered for {result.test}, not for {item.nodeid}.")
        return result, text

    def check(self, item: ParityItem) -> tuple[Result, Verdict]:
        if not self._session:
            pytest.skip("the run is stopping")
        item.had_fixtures = bool(self._active_fixtures)
        if item.had_fixtures or item.declared in self._reloaded_as:
            self._follow_default_dtype(item.declared)
        result, output = self._result(item)
        result = explained(result) if self._wish(item) else result
        expectation = self._expectation(item)
        item.add_report_section("call", "C++ output", output)
        verdict = expectation.verdict(result)
        notes = (*result.notes, *expectation.gone(result), *self._notes)
        result = replace(result, expected=verdict.outcome != "fail", notes=notes)
        item.stash[RECORD] = {
            "result": asdict(result),
            "torch": str(torch.__version__),
            "assumed_torch": assumed_torch(),
            "collected": sum(self._api_cases.values()),
        }
        return result, verdict

    def loaded(self, item: ParityItem) -> tuple[Case | Exception, Extension | None] | None:
        """Returns the case and its extension, or None for an item that does not run."""
        if self._session and item.device in self.devices:
            return self._session.loaded(item.declared)
        return None

    def close(self) -> None:
        if self._workers:
            self._workers.close()
            self._workers = None
        if self._session:
            self._session.close()
            self._session = None
