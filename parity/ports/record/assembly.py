"""Gathers the cases that workers have recorded, and makes one folder of them."""

from __future__ import annotations

import hashlib
import os
import pickle
import re
import shutil
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from parity.core.model.errors import ParityError
from parity.ports.record.cmake_project import Place, Recorded, project_files
from parity.ports.record.folder import Staging

_LONGEST_NAME = 80


def file_name_of(test: str) -> str:
    """Names that differ in letter case alone stay apart on any file system."""
    readable = re.sub(r"[^\w-]+", "_", test.rpartition("::")[2], flags=re.ASCII)[:_LONGEST_NAME]
    return f"{readable}.{hashlib.sha256(os.fsencode(test)).hexdigest()[:6]}.safetensors"


def leave(root: Path, recorded: Recorded) -> None:
    """Beside the case's own file in the staging folder `root`, for `gather`."""
    (root / f"{recorded.file}.pickle").write_bytes(pickle.dumps(recorded))


def gather(root: Path) -> list[Recorded]:
    found = (pickle.loads(file.read_bytes()) for file in root.glob("*.pickle"))
    cases = sorted(found, key=lambda recorded: recorded.name)
    names = [case.name.partition("::")[2] for case in cases]
    counts = Counter(names)  # a module tells equal ones apart
    return [replace(c, name=n) if counts[n] == 1 else c for c, n in zip(cases, names, strict=True)]


def _in_place(folder: Path) -> Place:
    def place(path: Path) -> Path:
        # What shares no folder with the recording is the machine's, and does not move with it.
        is_near = os.path.commonpath([real := path.resolve(), folder]) != os.sep
        return Path(os.path.relpath(real, folder)) if is_near else path

    return place


def _copies(cases: Sequence[Recorded], folder: Path) -> Place:
    """Copies the user's files into `sources`, each where the others expect it."""
    files = {file.resolve() for case in cases for file in case.reads}
    folders = {at.resolve() for c in cases for at in (*c.project.include_dirs, c.folder) if at}
    root = Path(os.path.commonpath([*folders, *(file.parent for file in files)] or [Path(os.sep)]))

    def place(path: Path) -> Path:
        return "sources" / path.resolve().relative_to(root)

    for each in {*folders, *(file.parent for file in files)}:
        (folder / place(each)).mkdir(parents=True, exist_ok=True)
    for file in files:
        shutil.copy(file, folder / place(file))
    return place


def assemble(staging: Staging, runtime: Path, copies_sources: bool = False) -> list[Recorded]:
    if not (cases := gather(staging.root)):
        return cases
    try:
        if copies_sources:  # and so a target's libraries as they have been built
            cases = [replace(case, project=replace(case.project, target=None)) for case in cases]
        place = _copies(cases, staging.new) if copies_sources else _in_place(staging.folder)
        for path, text in project_files(cases, place, runtime).items():
            (staging.new / path).parent.mkdir(parents=True, exist_ok=True)
            (staging.new / path).write_bytes(os.fsencode(text))
        (staging.new / "cases").mkdir()
        for case in cases:
            # safetensors keeps its files from other users.
            file = (staging.root / case.file).rename(staging.new / "cases" / case.file)
            shutil.copymode(staging.new / "CMakeLists.txt", file)
        staging.publish()
    except OSError as error:
        raise ParityError(f"{staging.folder} cannot be written: {error}.") from error
    return cases
