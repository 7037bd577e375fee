"""Makes the index of a recording from before there was one, out of its generated files."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

import msgspec

from parity.core.model.case import Entry
from parity.ports.record.folder import listed_files
from parity.ports.record.index import Listed, RecordedProgram, RecordedSuite, unreadable

_QUOTED = r'"((?:\\.|[^"\\])*)"'
_SUITE = re.compile(r"^parity_suite\((suite_\d+) (libtorch|plain) (.*)\)", re.MULTILINE)
_ENTRY = re.compile(r"^// .*\nPARITY_ENTRY\((\w+)\)", re.MULTILINE)
_OPENING, _CLOSING = "namespace parity_cases {", "}  // namespace parity_cases"


def _text(path: Path) -> str:
    try:
        return path.read_text("utf-8-sig", "surrogateescape")
    except OSError as error:
        raise unreadable(path, error.strerror) from error


def _unquoted(text: str) -> str:
    return re.sub(r"\\(.)", lambda found: "\n" if found[1] == "n" else found[1], text)


def _split_cases(path: Path) -> tuple[str, list[Entry]]:
    """Returns the text of a cases.cpp ahead of its entries, and the entries."""
    preamble, opening, rest = _text(path).rpartition(_OPENING)
    body, closing, _ = rest.rpartition(_CLOSING)
    starts = list(_ENTRY.finditer(body))
    if not (opening and closing and starts):
        raise unreadable(path, "it is not as torch-parity wrote it")
    ends = [*(found.start() for found in starts[1:]), len(body)]
    return preamble, [
        Entry(found[1], body[found.start() : end].rstrip() + "\n")
        for found, end in zip(starts, ends, strict=True)
    ]


def _entries_of(file: Path, entries: list[Entry]) -> tuple[Entry, ...]:
    """Returns the entries that a case's file names. A damaged file may need any of them."""
    try:
        with file.open("rb") as opened:
            length = int.from_bytes(opened.read(8), "little")
            header = opened.read(length) if length < file.stat().st_size else b""
    except OSError:
        header = b""
    return tuple([entry for entry in entries if entry.symbol.encode() in header] or entries)


def _suite(folder: Path, project: str, name: str, kind: str, files: list[str]) -> RecordedSuite:
    def lines(pattern: str) -> list[Any]:
        return re.findall(rf"^{pattern}\)[ \t]*$", project, re.MULTILINE)

    preamble, entries = _split_cases(folder / "suites" / name / "cases.cpp")
    sources = [folder / file for file in files if Path(file).stem.startswith("source_")]
    program = {
        "kind": kind,
        "preamble": preamble,
        "sources": [(file.suffix, _text(file)) for file in sources],
        "flags": lines(
            rf"set_source_files_properties\(suites/{name}/\w+(\.\w+) .*?COMPILE_FLAGS (.*)"
        ),
        "commands": [
            *lines(rf"(target_\w+)\(\${{parity_prefix}}_{name} PRIVATE (.*)"),
            *lines(rf"(parity_link_target)\({name} (.*)"),
        ],
    }
    cases = [
        Listed(
            name=_unquoted(case),
            module=None,
            file=file,
            folder=_unquoted(place.removeprefix("${CMAKE_CURRENT_SOURCE_DIR}/")),
            entries=_entries_of(folder / "cases" / file, entries),
        )
        for case, file, place in lines(rf"parity_case\({name} {_QUOTED} cases/([\w.-]+) {_QUOTED}")
    ]
    return RecordedSuite(msgspec.convert(program, RecordedProgram), tuple(cases))


def read_without_index(folder: Path) -> list[RecordedSuite]:
    """Raises unless every case is found, since one that was overlooked would be deleted."""
    path = folder / "CMakeLists.txt"
    project = _text(path)
    try:
        suites = [
            _suite(folder, project, name, kind, files.split())
            for name, kind, files in _SUITE.findall(project)
        ]
    except msgspec.ValidationError as error:
        raise unreadable(path, error) from error
    found = {f"cases/{case.file}" for suite in suites for case in suite.cases}
    for file in sorted(listed_files(folder) - found):
        if file.startswith("cases/") and (folder / file).exists():
            raise unreadable(path, f"it lacks the line that torch-parity wrote for {file}")
    return suites
