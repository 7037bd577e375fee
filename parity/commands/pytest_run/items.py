"""One pytest item for each case and device, and the state that they share."""

from __future__ import annotations

import os
import shlex
import sys
from collections import Counter
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, NoReturn

import pytest
import torch

from parity.build.compiler.cache import Cache
from parity.build.compiler.plan import Extension
from parity.build.compiler.progress import Progress
from parity.commands.pytest_run.recording import STAGING
from parity.commands.pytest_run.reporting import RECORD, STOPPED
from parity.commands.pytest_run.workers import PythonWorkers
from parity.commands.session import Session
from parity.core.model.case import Case
from parity.core.model.declarations import Declaration, Declarations
from parity.core.model.devices import type_of
from parity.core.model.errors import CaseError, ParityError
from parity.core.model.result import Result
from parity.core.system.forks import Death, Spent
from parity.core.system.machine import cores
from parity.core.system.toolchain import Toolchain
from parity.engine.devices import chosen_devices, require_available, works_in_a_fork
from parity.engine.failures import python_lost, stopped_by
from parity.libtorch.expectations import Expectation, Verdict
from parity.libtorch.known import KnownDifference, assumed_torch, bundled_known
from parity.libtorch.tracker_file import Tracker, read_tracker
from parity.ports.record.request import Wish, explained
from parity.report.terminal import describe

_WORTH_MORE_WORKERS, _MOST_WORKERS = 100, 4  # bundled cases; processes
# What an original may raise to end its test. They cannot be pickled, so they travel by number.
_ENDINGS = pytest.skip.Exception, pytest.xfail.Exception, pytest.fail.Exception
_OF_NO_API = "self_check", "workaround"
_NO_FORK = "the Python side ran inside pytest, whose use of the accelerator rules out a worker"
_SPOILED = "The Python side ran inside pytest, where the device stays unusable after that."

# A result and what C++ printed, or the number of an ending and its reason.
Checked = tuple[Result | int, str]


def _failing(declared: Declaration, message: str) -> Declaration:
    def load() -> NoReturn:
        raise CaseError(message)

    return replace(declared, load=load)


def _short(path: Path) -> str:
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)


class ParityItem(pytest.Item):
    def __init__(
        self, *, checker: Checker, declared: Declaration, device: str, **rest: Any
    ) -> None:
        super().__init__(**rest)
        self.checker = checker
        self.declared = declared
        self.device = device
        self.number = 0  # among those that run

    def runtest(self) -> None:
        sys.last_traceback = None
        result, verdict = self.checker.check(self)
        if verdict.outcome == "skip":
            pytest.skip(verdict.reason)
        if verdict.outcome == "xfail":
            pytest.xfail(verdict.reason)
        if verdict.outcome == "fail":
            declared_at = f"{_short(self.declared.file)}:{self.declared.line}"
            on_device = [f"--parity-device={self.device}"] * (self.device != "cpu")
            rerun = shlex.join(["pytest", f"{_short(self.path)}::{self.name}", *on_device])
            text = describe(result, declared_at=declared_at, rerun=rerun, reason=verdict.reason)
            # With `--pdb`, the debugger opens where the original last raised, if it did.
            raise pytest.fail.Exception(text, pytrace=False).with_traceback(sys.last_traceback)

    def repr_failure(self, excinfo: pytest.ExceptionInfo[BaseException], style: Any = None) -> Any:
        if isinstance(excinfo.value, pytest.xfail.Exception):
            return str(excinfo.value)  # a traceback that nobody sees takes long to format
        return super().repr_failure(excinfo, style)

    def reportinfo(self) -> tuple[os.PathLike[str] | str, int, str]:
        return (
            self.path,
            self.declared.line - 1 if self.declared.file == self.path else 0,
            self.name,
        )


class Checker:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._devices = chosen_devices(config.getoption("parity_device"))
        self._collected: dict[str, ParityItem] = {}
        self._seen: set[tuple[pytest.Collector, Declarations]] = set()
        self._api_cases: Counter[tuple[str, str]] = Counter()
        self._session: Session | None = None
        self._items: list[ParityItem] = []
        self._workers: PythonWorkers[Checked] | None = None
        self._notes: tuple[str, ...] = ()
        self._known: list[KnownDifference] = []
        self._tracker: Tracker | None = None

    def collect(self, collector: pytest.Collector, suite: Declarations) -> list[ParityItem]:
        if not self._devices:
            raise collector.CollectError("--parity-device names no device.")
        if (collector, suite) in self._seen:  # under a second name
            return []
        self._seen.add((collector, suite))
        items = []
        for declared in suite:
            own = [d for d in self._devices if type_of(d) in (declared.devices or [type_of(d)])]
            items += [self._item(collector, declared, device) for device in own]
            if (
                not own and not declared.is_dict and declared.source == "user"
            ):  # or the user would never hear of it
                items.append(self._item(collector, declared, declared.devices[0]))
                reason = f"it runs on {', '.join(declared.devices)} only"
                items[-1].add_marker(pytest.mark.skip(reason=reason))
        return items

    def _item(self, collector: pytest.Collector, declared: Declaration, device: str) -> ParityItem:
        name = declared.name if device == "cpu" else f"{declared.name}_{device.replace(':', '_')}"
        if first := self._collected.get(f"{collector.nodeid}::{name}"):
            declared = _failing(
                declared,
                f"Two cases are named {declared.name}; the other is at "
                f"{_short(first.declared.file)}:{first.declared.line}. "
                "Give one another name, `desc` or `fullname`.",
            )
            name = f"{name}_duplicate_{len(self._collected)}"
        item = ParityItem.from_parent(
            collector, name=name, checker=self, declared=declared, device=device
        )
        self._collected[item.nodeid] = item
        self._api_cases[declared.api, device] += declared.source not in _OF_NO_API
        return item

    @staticmethod
    def withhold_self_checks(items: list[pytest.Item]) -> list[pytest.Item]:
        """Keeps them from `-k` and `-m`, unless the run consists of nothing else."""
        checks = [
            i for i in items if isinstance(i, ParityItem) and i.declared.source == "self_check"
        ]
        if len(checks) == len(items):
            return []
        items[:] = [item for item in items if item not in checks]
        return list(checks)

    @staticmethod
    def restore_self_checks(items: list[pytest.Item], checks: list[pytest.Item]) -> None:
        if any(isinstance(item, ParityItem) for item in items):
            items[:0] = checks

    def prepare(self, session: pytest.Session) -> None:
        """Loads and builds everything that was selected. A problem of the machine ends the run."""
        items = [
            i for i in session.items if isinstance(i, ParityItem) and i.device in self._devices
        ]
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
                require_available(self._devices)
                self._session.build(Progress(sys.stderr))
                self._start_workers(items)
        except ParityError as error:
            if not hasattr(self._config, "workerinput"):
                raise pytest.UsageError(str(error)) from error
            # An xdist worker cannot end the run itself; the controller raises this once.
            session.shouldstop = self._config.workeroutput[STOPPED] = str(error)  # type: ignore[attr-defined]
            self.close()

    def _start_workers(self, items: list[ParityItem]) -> None:
        assert self._session
        option, sources = self._config.option, Counter(item.declared.source for item in items)
        count = 1
        if getattr(option, "usepdb", False) or getattr(option, "trace", False):
            count = 0
        # The Python side bounds a long run. Only our own cases are known to bear any order.
        elif (
            sources["derived"] + sources["dicts"] >= _WORTH_MORE_WORKERS
            and not sources["user"]
            and not hasattr(self._config, "workerinput")
        ):
            count, self._session.threads = min(cores(), _MOST_WORKERS), 1
        self._items = items
        for number, item in enumerate(items):
            item.number = number
        self._workers = PythonWorkers(
            self._run, count, option.parity_timeout, range(len(items)), self._may_fork
        )

    def _may_fork(self) -> bool:
        self._notes = () if works_in_a_fork(self._devices) else (_NO_FORK,)
        return not self._notes

    def before(self, item: pytest.Item) -> None:
        if self._workers and not isinstance(item, ParityItem):
            self._workers.forget()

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
                    message = f"{_short(path)} has no row for {api}. Add the line `{api}|Yes|No`."
                    item.declared = _failing(item.declared, message)
        toolchain, cache = Toolchain.from_environment(), Cache.from_environment()
        self._session = Session(toolchain, cache, timeout, config.getoption("parity_sanitize"))
        self._session.load(item.declared for item in items)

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
        """A case is recorded on the first of its devices."""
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
            return _ENDINGS.index(type(ending)), ending.msg or ""

    def _result(self, item: ParityItem) -> tuple[Result, str]:
        assert self._workers
        try:
            answer = self._workers.answer(item.number)
        except Spent as spent:
            return stopped_by(CaseError(f"{spent.lesson}\n{_SPOILED}"), self._blank(item)), ""
        if isinstance(answer, Death):
            lost = python_lost(answer, self._config.option.parity_timeout)
            return stopped_by(lost, self._blank(item)), ""
        result, text = answer
        if isinstance(result, int):
            raise _ENDINGS[result](text)
        return result, text

    def check(self, item: ParityItem) -> tuple[Result, Verdict]:
        if not self._session:
            pytest.skip("the run is stopping")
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
        """None for an item that does not run."""
        return (
            self._session.loaded(item.declared)
            if self._session and item.device in self._devices
            else None
        )

    def close(self) -> None:
        if self._workers:
            self._workers.close()
            self._workers = None
        if self._session:
            self._session.close()
            self._session = None
