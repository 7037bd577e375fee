"""Makes one folder of the cases that workers have recorded, and of the earlier ones that stay."""

from __future__ import annotations

import os
import pickle
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from parity.core.model.errors import ParityError
from parity.ports.record.cmake_project import Place, Recorded, program_of, project_files
from parity.ports.record.folder import Staging, listed_files
from parity.ports.record.index import (
    INDEX,
    Listed,
    RecordedProgram,
    RecordedSuite,
    index_text,
    read_index,
)
from parity.ports.record.merging import Built, Merge, Scope, merge
from parity.ports.record.migration import read_without_index
from parity.ports.record.naming import file_name_of as file_name_of
from parity.ports.record.naming import module_name, seen_from
from parity.ports.record.swap import share


def leave(root: Path, recorded: Recorded) -> None:
    """Puts what is known of a case beside its file in the staging folder `root`."""
    draft = root / f"{recorded.file}.draft"
    try:
        draft.write_bytes(pickle.dumps(recorded))
        draft.replace(draft.with_suffix(".pickle"))
    except OSError as error:
        raise ParityError(f"{draft} cannot be written: {error.strerror}") from error


def _gather(root: Path) -> list[Recorded]:
    return [pickle.loads(file.read_bytes()) for file in sorted(root.glob("*.pickle"))]


def _holds_a_recording(folder: Path) -> bool:
    """Tells a recording of pytest from a new folder, and from a reproducer, which has a README."""
    files = listed_files(folder)
    return any(file.startswith("cases/") for file in files) and "README.md" not in files


def cases_in(folder: Path) -> list[Built]:
    """Reads the cases of a recording, whichever release wrote it."""
    if not _holds_a_recording(folder):
        return []
    if INDEX in listed_files(folder) and (folder / INDEX).exists():
        suites = read_index(folder / INDEX)
    else:
        suites = read_without_index(folder)
    return [(case, suite.program) for suite in suites for case in suite.cases]


def _copy_sources(cases: Sequence[Recorded], folder: Path) -> Place:
    """Copies the user's files into `sources`, each where the others expect it."""
    files = {file.resolve() for case in cases for file in case.reads}
    folders = {file.parent for file in files}
    for case in cases:
        folders.update(each.resolve() for each in (*case.project.include_dirs, case.folder) if each)
    root = Path(os.path.commonpath([*folders] or [Path(os.sep)]))

    def place(path: Path) -> Path:
        return "sources" / path.resolve().relative_to(root)

    for each in folders:
        (folder / place(each)).mkdir(parents=True, exist_ok=True)
    for file in files:
        shutil.copy(file, folder / place(file))
    return place


def _listed(cases: Sequence[Recorded], place: Place, modules: Mapping[str, str]) -> list[Built]:
    programs = {project: program_of(project, place) for project in {c.project for c in cases}}
    listed = []
    for case in cases:
        node_id, _, name = case.name.partition("::")
        folder = str(place(case.folder)) if case.folder else "."
        one = Listed(name, modules.get(node_id), case.file, folder, case.entries)
        listed.append((one, programs[case.project]))
    return listed


def _publish(
    staging: Staging, runtime: Path, fresh: Sequence[Built], kept: Sequence[Built]
) -> None:
    (staging.new / "cases").mkdir()
    by_program: dict[RecordedProgram, list[Listed]] = {}
    fresh_cases = {case for case, _ in fresh}
    for case, program in sorted([*fresh, *kept], key=lambda b: (b[0].module or "", b[0].name)):
        file = file_name_of(f"{case.module}::{case.name}") if case.module else case.file
        path = staging.new / "cases" / file
        if case in fresh_cases:
            (staging.root / case.file).rename(path)
            # safetensors keeps its files from other users, so the umask's mode is restored.
            path.chmod(staging.new.stat().st_mode & 0o666)
        else:
            share(staging.folder / "cases" / case.file, path)
        by_program.setdefault(program, []).append(replace(case, file=file))
    suites = [RecordedSuite(program, tuple(cases)) for program, cases in by_program.items()]
    files = {**project_files(suites, runtime), Path(INDEX): index_text(suites)}
    for path, text in files.items():
        (staging.new / path).parent.mkdir(parents=True, exist_ok=True)
        (staging.new / path).write_bytes(os.fsencode(text))
    staging.publish()


def update(staging: Staging, runtime: Path, scope: Scope) -> tuple[int, Merge]:
    """Brings a run's cases into the recording. Returns their number, and what became of the rest.

    A run that has nothing to change, or that would leave no case, raises instead.
    """
    folder = staging.folder
    modules = {node_id: module_name(folder, path) for node_id, path in scope.modules.items()}
    with staging.alone():
        fresh = _listed(_gather(staging.root), partial(seen_from, folder), modules)
        merged = merge(folder, cases_in(folder), fresh, scope)
        if not (fresh or (merged.removed and merged.kept)):
            raise ParityError("No case could be recorded.")
        _publish(staging, runtime, fresh, merged.kept)
    return len(fresh), merged


def assemble(staging: Staging, runtime: Path, copies_sources: bool = False) -> None:
    """Makes a folder of the staged cases alone, as a reproducer needs."""
    with staging.alone():
        if _holds_a_recording(staging.folder):
            raise ParityError(
                f"{staging.folder} holds a recording, which would be lost. Name another folder."
            )
        cases = _gather(staging.root)
        place: Place = partial(seen_from, staging.folder)
        if copies_sources:  # and so a target's libraries as they have been built
            cases = [replace(case, project=replace(case.project, target=None)) for case in cases]
            place = _copy_sources(cases, staging.new)
        _publish(staging, runtime, _listed(cases, place, {}), [])
