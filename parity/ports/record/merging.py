"""Decides which cases of an earlier recording stay beside those that a run has recorded."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from parity.ports.record.index import Listed, RecordedProgram
from parity.ports.record.naming import file_name_of, module_name

Built = tuple[Listed, RecordedProgram]


@dataclass
class Scope:
    """What a run of pytest has seen, beside the cases that it recorded."""

    folders: list[Path] = field(default_factory=list)  # in which it looked for tests
    modules: dict[str, Path] = field(default_factory=dict)  # all that it met, by their node ids
    # For each module that was collected whole, the names of the cases in each of its suites.
    suites: dict[Path, list[list[str]]] = field(default_factory=dict)
    # The cases that ran and were not recorded, by module and name, and whether their tests failed.
    unrecorded: dict[tuple[Path, str], bool] = field(default_factory=dict)


@dataclass
class Merge:
    kept: list[Built] = field(default_factory=list)
    removed: list[tuple[str, str]] = field(default_factory=list)  # a case's name, and the reason
    outdated: list[str] = field(default_factory=list)  # kept, as their tests failed unrecorded


def _possible_ids(folder: Path, module: Path) -> Iterator[str]:
    """Yields the node id of a module under each rootdir."""
    yield module_name(folder, module)
    for parent in module.parents:
        yield str(module.relative_to(parent))


def _with_module(case: Listed, folder: Path, scope: Scope) -> Listed:
    """Finds the module of a case that has none, by the hash of its test's id in its file's name."""
    if case.module is not None:
        return case
    for module in [*sorted((folder / case.folder).resolve().glob("*.py")), *scope.modules.values()]:
        for node_id in _possible_ids(folder, module):
            name = case.name.removeprefix(f"{node_id}::")
            if file_name_of(f"{node_id}::{name}") == case.file:
                return replace(case, name=name, module=module_name(folder, module))
    return case


class _Merger:
    def __init__(self, folder: Path, fresh: Sequence[Built], scope: Scope) -> None:
        self._folder, self._scope = folder, scope
        self._fresh = {(case.module, case.name): program for case, program in fresh}
        self._fresh_places = {(case.folder, case.name) for case, _ in fresh}
        self._suites = {module_name(folder, path): own for path, own in scope.suites.items()}
        self.has_failed = {
            (module_name(folder, path), name): has_failed
            for (path, name), has_failed in scope.unrecorded.items()
        }

    def is_replaced(self, case: Listed) -> bool:
        if case.module is None:
            return (case.folder, case.name) in self._fresh_places
        return (case.module, case.name) in self._fresh

    def _was_searched_for(self, case: Listed) -> bool:
        """Tells whether pytest has looked for tests in the folder in which a case runs."""
        if case.folder == ".":  # it is no port, and needs no folder
            return False
        home = (self._folder / case.folder).resolve()
        return any(home.is_relative_to(folder.resolve()) for folder in self._scope.folders)

    def reason_to_remove(self, case: Listed) -> str | None:
        if not os.path.lexists(self._folder / "cases" / case.file):
            return "its file was deleted"
        if case.module is None:
            return "its test module is gone" if self._was_searched_for(case) else None
        if not (self._folder.parent / case.module).exists():
            return "its test module is gone"
        suites = self._suites.get(case.module)
        if suites is not None and not any(case.name in names for names in suites):
            return "its test module no longer has it"
        # A test that fails may do so for a typo, which should not cost its recording.
        if self.has_failed.get((case.module, case.name)) is False:
            return "it can no longer be recorded"
        return None

    def successors(self, earlier: Sequence[Built]) -> dict[tuple[str, str], RecordedProgram]:
        """Finds today's program for the cases of each suite of which the run has recorded a part.

        With its old one, a case would go on testing the files or the source that its suite had.
        """
        old = {(case.module, case.name): program for case, program in earlier}
        found = {}
        for module, suites in self._suites.items():
            for names in suites:
                keys = [(module, name) for name in names if (module, name) in old]
                changes = {old[key]: self._fresh[key] for key in keys if key in self._fresh}
                found.update({key: changes[old[key]] for key in keys if old[key] in changes})
        return found


def merge(folder: Path, earlier: Sequence[Built], fresh: Sequence[Built], scope: Scope) -> Merge:
    """Sorts the `earlier` cases of the recording in `folder`, but for those in `fresh`."""
    merger, result = _Merger(folder, fresh, scope), Merge()
    earlier = [(_with_module(case, folder, scope), program) for case, program in earlier]
    successors = merger.successors(earlier)
    for case, program in earlier:
        if merger.is_replaced(case):
            continue
        if reason := merger.reason_to_remove(case):
            result.removed.append((case.name, reason))
            continue
        key = case.module or "", case.name
        result.kept.append((case, successors.get(key, program)))
        if key in merger.has_failed:
            result.outdated.append(case.name)
    return result
