"""Finds the test module or class in which a case belongs, whether or not a name holds its suite."""

from __future__ import annotations

import ast
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from fnmatch import fnmatch
from functools import cache, cached_property
from itertools import takewhile
from pathlib import Path
from typing import Any

import pytest

from parity.core.model.declarations import Declaration, Origin, ledger


def _file_of(module: Mapping[str, Any]) -> Path:
    return Path(module.get("__file__") or "")


def _matches(path: Path, patterns: Iterable[str]) -> bool:
    """Matches as pytest does: a pattern without a slash is for the last part of the path."""
    return any(
        fnmatch(str(path), f"*/{pattern}") if "/" in pattern else fnmatch(path.name, pattern)
        for pattern in patterns
    )


def _is_searched(folder: Path, skipped: Iterable[str]) -> bool:
    is_environment = any(os.access(folder / name, os.F_OK) for name in ("pyvenv.cfg", "conda-meta"))
    return not (is_environment or _matches(folder, skipped))


def _holds(value: object, origin: Origin) -> bool:
    """Tells whether a value is the case's suite, or a container or class that has it."""
    members: Iterable[object] = [value]
    if isinstance(value, dict):
        members = value.values()
    elif isinstance(value, list | tuple | set):
        members = value
    elif isinstance(value, type):
        members = vars(value).values()
    return any(member is origin.suite for member in members)


def _is_in_class(origin: Origin, cls: type) -> bool:
    module = origin.modules[0].get("__name__")
    return any(
        _holds(base, origin)
        or (
            base.__module__ == module
            and f"{origin.class_name}.".startswith(f"{base.__qualname__}.")
        )
        for base in cls.__mro__
    )


def _names_imported_by(file: Path) -> frozenset[str]:
    """Returns each word of the file's imports, and each attribute that it names."""
    try:
        tree = ast.parse(file.read_bytes())
    except (OSError, SyntaxError, ValueError):
        return frozenset()
    names: set[str] = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Attribute):
            names.add(node.attr)
        elif isinstance(node, ast.alias):
            names.update(node.name.split("."))
        elif isinstance(node, ast.ImportFrom):
            names.update((node.module or "").split("."))
    return frozenset(names)


class Homes:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._names_imported_by = cache(_names_imported_by)
        self._visited: set[Path] = set()  # the test modules that this run has collected
        self._left_out: set[Path] = set()  # those that were skipped or failed to import
        self._housed: dict[int, Declaration] = {}
        self._of_classes: dict[pytest.Collector, list[Origin]] = {}

    def note_collected(self, cases: Iterable[Declaration]) -> None:
        self._housed.update((id(declared), declared) for declared in cases)

    def note_left_out(self, holder: pytest.Collector) -> None:
        self._left_out.add(holder.path)

    def cases_in(
        self, holder: pytest.Module | pytest.Class, children: Sequence[object]
    ) -> list[Declaration]:
        """Returns the cases that belong in a holder, and sets those of its test classes aside."""
        if isinstance(holder, pytest.Module):
            self._visited.add(holder.path)
            origins = [origin for origin in ledger if self._belongs_in(holder, origin)]
        else:
            origins = self._of_classes.get(holder, [])
            if not getattr(holder.obj, "__test__", True):
                return []
        # A selection by node id may never collect a class, so its cases have their home already.
        self.note_collected(origin.declared for origin in origins)
        in_classes: set[Origin] = set()
        for child in children:
            if isinstance(child, pytest.Class):
                self._of_classes[child] = [o for o in origins if _is_in_class(o, child.obj)]
                in_classes.update(self._of_classes[child])
        return [origin.declared for origin in origins if origin not in in_classes]

    def is_homeless(self, origin: Origin) -> bool:
        """Tells whether no run would collect the case, even one of all the test modules."""
        if id(origin.declared) in self._housed:
            return False
        for file in map(_file_of, origin.modules):
            if file in self._left_out:
                return False
            if file in self._visited:
                break
            if self._is_test_module(file):
                return False
        return all(file in self._visited for file in self._importers(origin))

    def _is_test_module(self, file: Path) -> bool:
        return file in self._visited or _matches(file, self._config.getini("python_files"))

    def _belongs_in(self, module: pytest.Module, origin: Origin) -> bool:
        """A case belongs in the test module that declared it, or imported the helper that did.

        A helper's suite that another test module imports by name is left to that one.
        """
        own = vars(module.obj)
        helpers = list(takewhile(lambda names: names is not own, origin.modules))
        if len(helpers) == len(origin.modules):  # the module was not being imported
            return False
        if not helpers:
            return True
        if id(origin.declared) in self._housed:
            return False
        if any(self._is_test_module(_file_of(helper)) for helper in helpers):
            return False
        return all(file == module.path for file in self._importers(origin))

    def _importers(self, origin: Origin) -> Iterator[Path]:
        """Yields the test modules that seem to import the case's suite, in this run or not."""
        for module in origin.modules:
            if self._is_test_module(_file_of(module)):
                return
            module_name = str(module.get("__name__")).rpartition(".")[2]
            if names := {name for name, value in module.items() if _holds(value, origin)}:
                for file in self._test_files:
                    imported = self._names_imported_by(file)
                    if module_name in imported and imported & {"*", *names}:
                        yield file

    @cached_property
    def _test_files(self) -> list[Path]:
        patterns, skipped = map(self._config.getini, ("python_files", "norecursedirs"))
        found = []
        for folder, subfolders, files in os.walk(self._config.rootpath):
            subfolders[:] = [s for s in subfolders if _is_searched(Path(folder, s), skipped)]
            modules = (Path(folder, name) for name in files if name.endswith(".py"))
            found += [path for path in modules if _matches(path, patterns)]
        return found
