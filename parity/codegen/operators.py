"""Tells the name of a registered operator from that of a C++ function."""

from __future__ import annotations

import re
from collections.abc import Iterable
from pathlib import Path

from parity.codegen.unit import STRING_OR_COMMENT, included_files
from parity.model.case import Project
from parity.system.libraries import file_of, registers_operators

_NAME = re.compile(r"(\w+)::(\w+)(?:\.(\w+))?", re.ASCII)


def _text_of(files: Iterable[Path], project: Project) -> str:
    """With all the files that they include in quotes."""
    texts: dict[Path, str] = {}
    pending = list(files)
    while pending:
        if (file := pending.pop().resolve()) not in texts and file.is_file():
            texts[file] = file.read_text(errors="replace")
            names = re.findall(r'#\s*include\s*"(.+)"', texts[file])
            pending += [at / name for name in names for at in (file.parent, *project.include_dirs)]
    return "\n".join([project.inline_source, *texts.values()])


def _is_registered(space: str, name: str, project: Project) -> bool:
    text = _text_of((*project.files, *project.cuda_files), project)
    if re.search(rf"TORCH_LIBRARY(_FRAGMENT|_EXPAND)?\s*\(\s*{space}\b", text):
        return bool(re.search(rf'"({space}::)?{name}\b', text))
    files = (file_of(library, project.cflags) for library in project.libraries)
    return any(file and registers_operators(file, space, name) for file in files)


def _is_declared(space: str, name: str, project: Project) -> bool:
    code = STRING_OR_COMMENT.sub("", _text_of(included_files(project), project))
    scope = re.search(rf"\b(namespace|struct|class)\s+{space}\b", code)
    return bool(scope and re.search(rf"\b{name}\b", code[scope.end() :]))


def operator_named(cpp: str, project: Project) -> tuple[str, str] | None:
    """Its name and overload. Without an overload, a C++ function of that name comes first."""
    if not (project.libtorch and (found := _NAME.fullmatch(cpp))):
        return None
    space, name, overload = found.groups("")
    if _is_registered(space, name, project) and (
        overload or not _is_declared(space, name, project)
    ):
        return f"{space}::{name}", "" if overload == "default" else overload
    return None
