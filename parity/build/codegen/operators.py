"""Tells the name of a registered operator from that of a C++ function."""

from __future__ import annotations

import re

from parity.build.codegen.sources import text_of
from parity.build.codegen.unit import STRING_OR_COMMENT, included_files
from parity.core.model.case import Project
from parity.core.system.libraries import file_of, registers_operators

_NAME = re.compile(r"(\w+)::(\w+)(?:\.(\w+))?", re.ASCII)


def _scope_of(space: str, code: str) -> re.Match[str] | None:
    return re.search(rf"\b(namespace|struct|class)\s+{space}\b", code)


def _is_registered(space: str, name: str, project: Project) -> bool:
    text = project.inline_source + text_of((*project.files, *project.cuda_files), project)
    if re.search(rf"TORCH_LIBRARY(_FRAGMENT|_EXPAND)?\s*\(\s*{space}\b", text):
        # A macro may put the name together, but C++ can have none without such a scope.
        return bool(re.search(rf'"({space}::)?{name}\b', text)) or not _scope_of(space, text)
    files = (file_of(library, project.cflags) for library in project.libraries)
    return any(file and registers_operators(file, space, name) for file in files)


def _is_declared(space: str, name: str, project: Project) -> bool:
    text = f"{project.inline_source}\n{text_of(included_files(project), project)}"
    code = STRING_OR_COMMENT.sub("", text)
    scope = _scope_of(space, code)
    return bool(scope and re.search(rf"\b{name}\b", code[scope.end() :]))


def operator_named(cpp: str, project: Project) -> tuple[str, str] | None:
    """Returns the name and overload of the operator that `cpp` names, if it names one.

    Without an overload, a C++ function of that name comes first.
    """
    if not (project.libtorch and (found := _NAME.fullmatch(cpp))):
        return None
    space, name, overload = found.groups("")
    if overload == "default" or (
        _is_registered(space, name, project)
        and (overload or not _is_declared(space, name, project))
    ):
        return f"{space}::{name}", "" if overload == "default" else overload
    return None
