"""Finds the user's own files, without a compiler."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from parity.core.model.case import Case, Project

INCLUDE = re.compile(r'#\s*include\s*["<](.+?)[">]')


def texts_of(files: Iterable[Path], project: Project) -> dict[Path, str]:
    """Reads the files, and all that they include from their own folders and the project's."""
    texts: dict[Path, str] = {}
    pending = list(files)
    while pending:
        if (file := pending.pop().resolve()) not in texts and file.is_file():
            texts[file] = file.read_text(errors="replace")
            names = INCLUDE.findall(texts[file])
            pending += [at / name for name in names for at in (file.parent, *project.include_dirs)]
    return texts


def text_of(files: Iterable[Path], project: Project) -> str:
    return "\n".join(texts_of(files, project).values())


def files_named_by(case: Case) -> list[Path]:
    """Returns the files that strings in the case's `cpp` name, such as a checkpoint."""
    files = []
    for literal in re.findall(r'"(?:\\.|[^"\\\n])*"', case.entry.code):
        with suppress(SyntaxError, ValueError, OSError):
            name = ast.literal_eval(f"b{literal}").decode() if literal.isascii() else literal[1:-1]
            if case.port and (path := case.port.folder / name).is_file():
                files.append(path)
    return files
