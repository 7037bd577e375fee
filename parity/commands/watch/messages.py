"""What the watcher asks of one run of pytest, and what it learns from it."""

from __future__ import annotations

import os
from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class Request:
    arguments: tuple[str, ...]
    scratch: str  # for its temporary files
    spared: frozenset[str] = frozenset()  # the tests that no edit can have affected
    first: frozenset[str] = frozenset()  # those that have failed
    settings: str = ""  # as in the report that `spared` rests on


@dataclass
class Report:
    """Tests are known by pytest's ids, and so is a module that cannot be collected."""

    status: int = 0
    is_whole: bool = False  # every test that was to run has run
    collected: dict[str, str] = field(default_factory=dict)  # the module of each test
    outcomes: dict[str, str] = field(default_factory=dict)
    # The user's own files and folders that Python has read, and those of each test's C++.
    read: set[str] = field(default_factory=set)
    read_by_cpp: dict[str, frozenset[str]] = field(default_factory=dict)
    with_fixtures: set[str] = field(default_factory=set)  # the cases that had some of the user's
    # The installed modules that it imported, in their order, with their files.
    modules: dict[str, str] = field(default_factory=dict)
    sets_variables: bool = False  # of the environment, which such a module may read on import
    settings: str = ""  # those that the test modules leave in force for each other


def log_in(scratch: str) -> Path:
    """Returns the path of the log of the files that a run opens, which outlasts a crash."""
    return Path(scratch, "opened")


def files_read(scratch: str) -> set[str]:
    """Returns the files that a run has read, and has not written itself."""
    log = log_in(scratch)
    lines = os.fsdecode(log.read_bytes()).split("\0") if log.exists() else []
    read, written = ({line[1:] for line in lines if line[:1] == mode} for mode in "rw")
    return read - written
