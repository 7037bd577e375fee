"""Runs pytest, waits for a save, and runs again what that can affect."""

from __future__ import annotations

import gc
import glob
import re
import signal
import sys
import tempfile
import time
from collections.abc import Sequence, Set
from pathlib import Path

from parity.commands.watch.files import Watched, is_code, tree_of
from parity.commands.watch.messages import Report, Request, files_read
from parity.commands.watch.verdicts import Verdicts, summary, text_of
from parity.commands.watch.warm import WarmProcess
from parity.core.model.errors import how_it_ended
from parity.core.system.forks import Death

_PAUSE, _SETTLING = 0.02, 0.03  # seconds; an editor saves in several steps
_SHARE_OF_A_CORE = 0.1
_USAGE_ERROR = 4


def _say(text: str) -> None:
    print(f"watch: {text}", flush=True)


def _names(paths: Set[str]) -> str:
    names = sorted({Path(path).name for path in paths})
    shown = ", ".join(names[:3])
    return f"{shown} and {len(names) - 3} more" if len(names) > 3 else shown


def _drop_bytecode(paths: Set[str]) -> None:
    """Deletes bytecode, which Python trusts while its source has the same size and second."""
    for path in (Path(path) for path in paths if path.endswith(".py")):
        for cached in path.parent.glob(f"__pycache__/{glob.escape(path.stem)}.*.pyc"):
            cached.unlink(missing_ok=True)


def _import_lines(path: str) -> set[str]:
    return set(re.findall(r"^\s*((?:import|from)\s.*)", text_of(path), re.MULTILINE))


class WatchLoop:
    def __init__(self, arguments: Sequence[str]) -> None:
        self._arguments = tuple(arguments)
        self.process, self._watched, self._verdicts = WarmProcess(), Watched(), Verdicts()
        self._shown: dict[str, str] = {}
        self._imports: dict[str, set[str]] = {}
        self._suspects: set[str] = set()  # data that has changed during a run
        self._outputs: set[str] = set()  # and during another, so that the tests must write it

    def _ask(self) -> Report:
        verdicts, was_warm = self._verdicts, self.process.is_warm
        with tempfile.TemporaryDirectory(
            prefix="torch-parity-", ignore_cleanup_errors=True
        ) as scratch:
            request = Request(
                self._arguments, scratch, verdicts.spared, verdicts.failed, verdicts.settings
            )
            answer, read = self.process.run(request), files_read(scratch)
        if isinstance(answer, Death):
            print(f"\n{answer.stack}".rstrip())
            answer = Report(1, outcomes={f"pytest {how_it_ended(answer.status)}": "failed"})
        if not answer.is_whole and not answer.collected:
            read.update(tree_of(Path.cwd()))
        answer.read |= read
        if answer.sets_variables and was_warm:
            _say("the tests set environment variables, so they run again in a fresh process")
            self.process.reset()
            return self._ask()
        return answer

    def _take(self, changed: Set[str]) -> None:
        """The tests may no longer import a module that is held, or may find it elsewhere."""
        _drop_bytecode(changed)
        self._verdicts.note_changes(changed)
        lost = (self._imports[p] - _import_lines(p) for p in changed & self._imports.keys())
        if any(lost) or any(Path(path).is_dir() for path in changed):
            self.process.reset()

    def _changed_meanwhile(self, started_ns: int) -> set[str]:
        paths = self._verdicts.paths - self._outputs
        changed = self._watched.follow(paths, started_ns) | self._watched.changes()
        data = {path for path in changed if not is_code(path)}
        self._outputs |= data & self._suspects
        self._suspects = data
        if changed & self._outputs:
            self._watched.follow(paths - self._outputs, started_ns)
        return changed - self._outputs

    def _run_until_current(self) -> Report:
        while True:
            if self.process.is_stale:
                self.process.reset()
                self._verdicts.forget()
            started_ns = time.time_ns()
            report = self._ask()
            self._verdicts.update(report)
            if not (changed := self._changed_meanwhile(started_ns)):
                return report
            _say(f"{_names(changed)} changed during the run")
            self._take(changed)

    def _wait(self) -> set[str]:
        while True:
            started = time.monotonic()
            if self._watched.is_touched():
                time.sleep(_SETTLING)
                if changed := self._watched.changes():
                    return changed
                continue
            time.sleep(max(_PAUSE, (time.monotonic() - started) / _SHARE_OF_A_CORE))

    def run(self) -> int:
        report = self._run_until_current()
        # A conftest.py that fails to import is such an error too, and an edit can mend it.
        has_conftest = any(
            path.endswith("/conftest.py") for path in report.read if Path(path).exists()
        )
        if report.status == _USAGE_ERROR and not (report.collected or has_conftest):
            return report.status
        while True:
            *news, counts = summary(self._shown, self._verdicts.outcomes)
            for line in news:
                _say(line)
            _say(f"{counts}. Waiting for a save; Ctrl-C ends.")
            self._shown = (self._shown if not report.is_whole else {}) | self._verdicts.outcomes
            if not report.sets_variables:
                self.process.preload(report.modules)
            self._imports = {p: _import_lines(p) for p in report.read if p.endswith(".py")}
            gc.collect()  # a report is large, but too few objects to set the collector off
            changed = self._wait()
            _say(f"{_names(changed)} changed")
            self._take(changed)
            report = self._run_until_current()


def watch(arguments: Sequence[str]) -> int:
    watcher = WatchLoop(arguments)
    for ending in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, lambda number, _: sys.exit(128 + number))
    try:
        return watcher.run()
    finally:
        watcher.process.reset()
