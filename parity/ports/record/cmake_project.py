"""The text files of a recording: its CMake project, the generated C++, and our runtime."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

from parity.build.codegen.template import fill
from parity.build.codegen.unit import (
    flags_of_c,
    flags_of_cpp,
    included_files,
    is_c,
    render_table,
    render_unit,
    separate_sources,
)
from parity.core.model.case import Entry, Project
from parity.core.system.libraries import file_of, link_arguments

_TEMPLATE = Path(__file__).with_name("templates") / "CMakeLists.txt"
_HERE = "${CMAKE_CURRENT_SOURCE_DIR}"
_PARTS = {"libtorch": ("core", "src", "replay"), "plain": ("core", "plain", "replay")}

# Where a file of the user's is found: from the recording's folder, or else as an absolute path.
Place = Callable[[Path], Path]


@dataclass(frozen=True)
class Recorded:
    name: str  # of its test
    file: str  # in cases/
    project: Project
    entries: tuple[Entry, ...]
    folder: Path | None  # in which it runs
    reads: tuple[Path, ...] = ()  # the user's own files


def _quoted(text: object) -> str:
    escaped = re.sub(r'([\\"$;])', r"\\\1", str(text)).replace("\n", "\\n")
    return f'"{escaped}"'


def _path(path: Path) -> str:
    return _quoted(path) if path.is_absolute() else f'"{_HERE}/{_quoted(path)[1:]}'


def _kind(project: Project) -> str:
    return "libtorch" if project.libtorch else "plain"


class _Suite:
    def __init__(self, number: int, cases: Sequence[Recorded], place: Place) -> None:
        self._name, self._cases, self._place = f"suite_{number}", cases, place
        whole = cases[0].project
        self._target, self._project = whole.target, whole.target.declared if whole.target else whole
        self._folder = Path("suites", self._name)
        self.files: dict[Path, str] = {}
        self._write_sources()

    def _inclusion(self, file: Path) -> str:
        path = self._place(file)
        return f'#include "{path if path.is_absolute() else os.path.relpath(path, self._folder)}"'

    def _write_sources(self) -> None:
        project = self._project
        entries = {entry.symbol: entry for case in self._cases for entry in case.entries}
        text = render_unit(project, entries.values()).text
        for file in included_files(project):
            text = text.replace(f'#include "{file}"', self._inclusion(file))
        self.files[self._folder / "cases.cpp"] = text
        self.files[self._folder / "table.cpp"] = render_table(list(entries))
        for number, file in enumerate([*separate_sources(project), *project.cuda_files], 1):
            suffix = "cu" if file in project.cuda_files else "c" if is_c(file, project) else "cpp"
            self.files[self._folder / f"source_{number}.{suffix}"] = f"{self._inclusion(file)}\n"

    def _flags(self) -> Iterator[str]:
        project, flags = self._project, self._project.cflags
        by_suffix = {
            ".c": flags_of_c(project),
            ".cpp": flags_of_cpp(project),
            ".cu": ["--forward-unknown-to-host-compiler", *flags, *project.cuda_cflags],
        }
        for suffix, own in by_suffix.items():
            if own and (files := [str(file) for file in self.files if file.suffix == suffix]):
                setting = f"PROPERTIES COMPILE_FLAGS {_quoted(shlex.join(own))}"
                yield f"set_source_files_properties({' '.join(files)} {setting})"

    def _settings(self) -> Iterator[str]:
        project, place = self._project, self._place
        linked = link_arguments(project.libraries, project.cflags)
        named = (
            file_of(name, project.cflags) for name in project.libraries if isinstance(name, str)
        )
        commands = {
            "target_include_directories": [_path(place(path)) for path in project.include_dirs],
            "target_link_options": [_quoted(f"SHELL:{shlex.join(project.cflags)}")]
            * bool(project.cflags),
            "target_link_directories": [_path(place(file.parent)) for file in named if file],
            "target_link_libraries": [
                _path(place(item)) if isinstance(item, Path) else _quoted(item) for item in linked
            ],
        }
        for command, items in commands.items():
            if items:
                yield f"{command}(${{parity_prefix}}_{self._name} PRIVATE {' '.join(items)})"
        if target := self._target:
            folder = _path(place(target.source_folder))
            yield f"parity_link_target({self._name} {_quoted(target.name)} {folder})"

    def lines(self) -> Iterator[str]:
        yield ""
        yield f"parity_suite({self._name} {_kind(self._project)} {' '.join(map(str, self.files))})"
        yield from self._flags()
        yield from self._settings()
        for case in self._cases:
            folder = _path(self._place(case.folder) if case.folder else Path())
            yield f"parity_case({self._name} {_quoted(case.name)} cases/{case.file} {folder})"


def _runtime(root: Path, kinds: Iterable[str]) -> Iterator[tuple[Path, str]]:
    folders = {"include/parity"}
    for kind in kinds:
        folders |= {*_PARTS[kind]}
        sources = sorted(file for part in _PARTS[kind] for file in (root / part).glob("*.cpp"))
        lines = [f'#include "{file.relative_to(root)}"\n' for file in sources]
        # at::RecordFunction has another layout without NDEBUG, and must have libtorch's.
        yield Path("runtime", f"{kind}.cpp"), "".join(["#undef NDEBUG\n#define NDEBUG\n", *lines])
    for file in sorted(file for folder in folders for file in (root / folder).iterdir()):
        yield "runtime" / file.relative_to(root), file.read_text("utf-8")


def project_files(cases: Sequence[Recorded], place: Place, runtime: Path) -> dict[Path, str]:
    projects = list(dict.fromkeys(case.project for case in cases))
    ordered = sorted(cases, key=lambda case: projects.index(case.project))
    groups = (list(own) for _, own in groupby(ordered, lambda case: case.project))
    suites = [_Suite(number, own, place) for number, own in enumerate(groups, 1)]
    files = {path: text for suite in suites for path, text in suite.files.items()}
    suffixes = {path.suffix for path in files}
    files[Path("CMakeLists.txt")] = fill(
        _TEMPLATE,
        languages="CXX" + " C" * (".c" in suffixes) + " CUDA" * (".cu" in suffixes),
        needs_torch="TRUE" if any(project.libtorch for project in projects) else "FALSE",
        suites=[line for suite in suites for line in suite.lines()],
    )
    return files | dict(_runtime(runtime, sorted(set(map(_kind, projects)))))
