"""The latest outcome of each test, and which of them an edit can have changed."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Set
from pathlib import Path

from parity.commands.watch.messages import Report

_SHOWN = 10


def text_of(path: str) -> str:
    try:
        return Path(path).read_text(errors="replace")
    except OSError:
        return ""


def _imports(path: str, others: Iterable[str]) -> bool:
    """Tells whether a file may import one of the others, which is so if it has one's name."""
    names = {Path(p).parent.name if p.endswith("__init__.py") else Path(p).stem for p in others}
    return not names.isdisjoint(re.findall(r"\w+", text_of(path)))


class Verdicts:
    def __init__(self) -> None:
        self.outcomes: dict[str, str] = {}
        self.settings = ""
        self._current: set[str] = set()  # the tests whose outcomes hold for the present files
        self._modules: dict[str, str] = {}
        self._with_fixtures: set[str] = set()
        self._read: set[str] = set()
        self._read_by_cpp: dict[str, frozenset[str]] = {}

    @property
    def paths(self) -> set[str]:
        return self._read.union(*set(self._read_by_cpp.values()))

    @property
    def failed(self) -> frozenset[str]:
        return frozenset(test for test, outcome in self.outcomes.items() if outcome == "failed")

    @property
    def spared(self) -> frozenset[str]:
        return frozenset(self._current)

    def _may_use_fixtures(self, test: str) -> bool:
        is_case = test in self._read_by_cpp
        return not is_case or test in self._with_fixtures

    def _modules_affected_by(self, path: str) -> Set[str]:
        """Test modules reach each other only through other Python, or through settings."""
        modules = set(self._modules.values())
        shared = {p for p in self._read - modules if p.endswith(".py") and Path(p).is_file()}
        is_imported = any(_imports(other, [path]) for other in (modules | shared) - {path})
        if path not in modules or is_imported:
            return modules
        sharing = {module for module in modules if _imports(module, shared | modules - {module})}
        if any(p.endswith("/conftest.py") for p in shared):  # whose fixtures may hold state
            sharing |= {own for test, own in self._modules.items() if self._may_use_fixtures(test)}
        return {path, *sharing}  # since it may have shared some before this edit

    def note_changes(self, changed: Set[str]) -> None:
        for path in changed:
            by_cpp = {test for test, read in self._read_by_cpp.items() if path in read}
            self._current -= by_cpp
            is_of_python = path.endswith(".py") or Path(path).is_dir() or not by_cpp
            if path in self._read and is_of_python:
                modules = self._modules_affected_by(path)
                self._current -= {test for test, own in self._modules.items() if own in modules}

    def forget(self) -> None:
        self._current.clear()

    def update(self, report: Report) -> None:
        is_all = report.is_whole and not self._current & report.collected.keys() - {
            *report.outcomes
        }
        self._read = report.read if is_all else self._read | report.read
        kept = {test: self.outcomes[test] for test in self._current & report.collected.keys()}
        # As in a fresh run, nothing has a verdict beyond the point at which pytest stopped.
        self.outcomes = (kept if report.is_whole else {}) | report.outcomes
        self._current = self.outcomes.keys() & report.collected.keys()
        by_cpp = self._read_by_cpp | report.read_by_cpp
        self._read_by_cpp = {
            t: by_cpp[t] for t in by_cpp if t in report.collected or not report.is_whole
        }
        self._with_fixtures = (self._with_fixtures - report.outcomes.keys()) | report.with_fixtures
        self._modules, self.settings = report.collected, report.settings


def _listed(title: str, tests: Set[str]) -> Iterator[str]:
    yield from (f"{title}: {test}" for test in sorted(tests)[:_SHOWN])
    if len(tests) > _SHOWN:
        yield f"{title}: {len(tests) - _SHOWN} more"


def summary(before: dict[str, str], now: dict[str, str]) -> Iterator[str]:
    """`before` has each test's last outcome that was shown."""
    failed, had_failed = ({t for t, o in each.items() if o == "failed"} for each in (now, before))
    yield from _listed("fixed", {test for test in had_failed if now.get(test) == "passed"})
    yield from _listed("broken", failed - had_failed if before else set())
    yield from _listed("still failing", failed & had_failed)
    counts = Counter(now.values())
    yield ", ".join(f"{counts[each]} {each}" for each in sorted(counts)) or "no test ran"
