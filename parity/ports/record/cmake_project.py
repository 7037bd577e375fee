"""The text files of a recording: its CMake project, the generated C++, and our runtime."""

from __future__ import annotations

import os
import re
import shlex
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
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
from parity.build.compiler.nvcc_flags import own_nvcc_flags
from parity.core.model.case import Entry, Project
from parity.core.system.libraries import file_of, link_arguments
from parity.ports.record.index import Kind, RecordedProgram, RecordedSuite, Suffix

_TEMPLATE = Path(__file__).with_name("templates") / "CMakeLists.txt"
_HERE = "${CMAKE_CURRENT_SOURCE_DIR}"
_PARTS = {"libtorch": ("core", "src", "replay"), "plain": ("core", "plain", "replay")}
_LANGUAGES = {".cpp": "CXX", ".c": "C", ".cu": "CUDA"}
_ANY_SUITE = Path("suites", "suite")  # all lie equally deep
_OPENING, _CLOSING = "namespace parity_cases {\n", "}  // namespace parity_cases\n"
_LINK_TARGET = "parity_link_target"

# Where a file of the user's is found: from the recording's folder, or else as an absolute path.
Place = Callable[[Path], Path]


@dataclass(frozen=True)
class Recorded:
    """A case as a worker leaves it, with the paths of this machine."""

    name: str  # the node id of its module, `::`, and its own name
    file: str  # in the staging folder
    project: Project
    entries: tuple[Entry, ...]
    folder: Path | None  # in which it runs
    reads: tuple[Path, ...] = ()  # the user's own files


def _quoted(text: object) -> str:
    escaped = re.sub(r'([\\"$;])', r"\\\1", str(text)).replace("\n", "\\n")
    return f'"{escaped}"'


def _path(path: Path) -> str:
    return _quoted(path) if path.is_absolute() else f'"{_HERE}/{_quoted(path)[1:]}'


def _inclusion(file: Path, place: Place) -> str:
    path = place(file)
    return f'#include "{path if path.is_absolute() else os.path.relpath(path, _ANY_SUITE)}"'


def _suffix(file: Path, project: Project) -> Suffix:
    if file in project.cuda_files:
        return ".cu"
    return ".c" if is_c(file, project) else ".cpp"


def _commands(project: Project, place: Place) -> Iterator[tuple[str, str]]:
    named = [file_of(name, project.cflags) for name in project.libraries if isinstance(name, str)]
    options = [_quoted(f"SHELL:{shlex.join(project.cflags)}")] if project.cflags else []
    commands = {
        "target_include_directories": [_path(place(path)) for path in project.include_dirs],
        "target_link_options": options,
        "target_link_directories": [_path(place(file.parent)) for file in named if file],
        "target_link_libraries": [
            _path(place(item)) if isinstance(item, Path) else _quoted(item)
            for item in link_arguments(project.libraries, project.cflags)
        ],
    }
    for command, items in commands.items():
        if items:
            yield command, " ".join(items)


def program_of(whole: Project, place: Place) -> RecordedProgram:
    """Spells out how a project is built, in terms that hold on another machine."""
    target = whole.target
    project = target.declared if target else whole
    preamble = render_unit(project, []).text.rpartition(_OPENING)[0]
    for file in included_files(project):
        preamble = preamble.replace(f'#include "{file}"', _inclusion(file, place))
    sources = tuple(
        (_suffix(file, project), f"{_inclusion(file, place)}\n")
        for file in (*separate_sources(project), *project.cuda_files)
    )
    by_suffix: dict[Suffix, list[str]] = {
        ".c": flags_of_c(project),
        ".cpp": flags_of_cpp(project),
        ".cu": own_nvcc_flags(project),
    }
    suffixes = {".cpp", *(suffix for suffix, _ in sources)}
    flags = tuple(
        (suffix, _quoted(shlex.join(own)))
        for suffix, own in by_suffix.items()
        if own and suffix in suffixes
    )
    commands = list(_commands(project, place))
    if target:
        folder = _path(place(target.source_folder))
        commands.append((_LINK_TARGET, f"{_quoted(target.name)} {folder}"))
    kind: Kind = "libtorch" if project.libtorch else "plain"
    return RecordedProgram(kind, preamble, sources, flags, tuple(commands))


def _sources(name: str, suite: RecordedSuite) -> dict[Path, str]:
    folder = Path("suites", name)
    entries = {entry.symbol: entry for case in suite.cases for entry in case.entries}
    headers = sorted({header for entry in entries.values() for header in entry.includes})
    parts = [
        suite.program.preamble,
        *(f"#include <{header}>\n" for header in headers),
        _OPENING,
        *(f"{entry.code}\n" for entry in entries.values()),
        _CLOSING,
    ]
    files = {
        folder / "cases.cpp": "".join(parts),
        folder / "table.cpp": render_table(list(entries)),
    }
    for number, (suffix, text) in enumerate(suite.program.sources, 1):
        files[folder / f"source_{number}{suffix}"] = text
    return files


def _lines(
    name: str, suite: RecordedSuite, files: Collection[Path], names: Counter[str]
) -> Iterator[str]:
    """Yields a suite's part of CMakeLists.txt. `names` counts the cases of each name."""
    yield ""
    yield f"parity_suite({name} {suite.program.kind} {' '.join(map(str, files))})"
    for suffix, flags in suite.program.flags:
        own = " ".join(str(file) for file in files if file.suffix == suffix)
        yield f"set_source_files_properties({own} PROPERTIES COMPILE_FLAGS {flags})"
    for command, arguments in suite.program.commands:
        target = name if command == _LINK_TARGET else f"${{parity_prefix}}_{name} PRIVATE"
        yield f"{command}({target} {arguments})"
    for case in suite.cases:
        test = case.name if names[case.name] == 1 else f"{case.module or case.file}::{case.name}"
        yield f"parity_case({name} {_quoted(test)} cases/{case.file} {_path(Path(case.folder))})"


def _runtime(root: Path, kinds: Iterable[str]) -> Iterator[tuple[Path, str]]:
    folders = {"include/parity"}
    for kind in kinds:
        folders |= {*_PARTS[kind]}
        sources = sorted(file for part in _PARTS[kind] for file in (root / part).glob("*.cpp"))
        lines = [f'#include "{file.relative_to(root)}"\n' for file in sources]
        # at::RecordFunction has another layout without NDEBUG, and must have libtorch's.
        yield Path("runtime", f"{kind}.cpp"), "".join(["#undef NDEBUG\n#define NDEBUG\n", *lines])
    for file in sorted(file for folder in folders for file in (root / folder).glob("*.*")):
        yield "runtime" / file.relative_to(root), file.read_text("utf-8")


def project_files(suites: Sequence[RecordedSuite], runtime: Path) -> dict[Path, str]:
    """Returns the text of each file that builds the suites, by its path in the recording."""
    names = Counter(case.name for suite in suites for case in suite.cases)
    files: dict[Path, str] = {}
    lines: list[str] = []
    for number, suite in enumerate(suites, 1):
        own = _sources(f"suite_{number}", suite)
        lines += _lines(f"suite_{number}", suite, own, names)
        files |= own
    suffixes = {path.suffix for path in files}
    kinds = sorted({suite.program.kind for suite in suites})
    files[Path("CMakeLists.txt")] = fill(
        _TEMPLATE,
        languages=" ".join(name for suffix, name in _LANGUAGES.items() if suffix in suffixes),
        needs_torch="TRUE" if "libtorch" in kinds else "FALSE",
        suites=lines,
    )
    return files | dict(_runtime(runtime, kinds))
