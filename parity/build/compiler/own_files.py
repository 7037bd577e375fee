"""Tells the user's own files from those of torch and the system, among those that a build read."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from parity.core.model.case import Project
from parity.core.system.files import HEADERS, SOURCES
from parity.core.system.libraries import file_of
from parity.core.system.toolchain import Toolchain

_SYSTEM = ("/usr/include/", "/usr/lib/", "/usr/lib64/", "/usr/libexec/", "/lib/", "/lib64/")


def own_files(inputs: Iterable[str], toolchain: Toolchain) -> list[Path]:
    folders = toolchain.runtime, toolchain.torch_include.parent, toolchain.python_include
    others = (*_SYSTEM, *(f"{folder}/" for folder in folders))
    paths = (path for path in inputs if not os.path.normpath(path).startswith(others))
    return sorted(filter(Path.is_file, map(Path, paths)))


def stale_archives(project: Project, read: Iterable[Path]) -> Iterator[str]:
    """A warning for each that is older than a header, or than the source beside that header."""
    declared = project.target.declared if project.target else project
    files = (file_of(library, project.cflags) for library in declared.libraries)
    if not (archives := [file for file in files if file and file.suffix == ".a"]):
        return
    headers = [path for path in read if path.suffix.lower() in HEADERS]
    beside = {header.with_suffix(suffix) for header in headers for suffix in SOURCES}
    sources = filter(Path.is_file, beside - {*project.files, *project.cuda_files})
    times = {path: path.stat().st_mtime_ns for path in (*headers, *sources)}
    for archive in archives if times else ():
        if times[newest := max(times, key=times.__getitem__)] > archive.stat().st_mtime_ns:
            yield (
                f"{archive.name} is older than {newest.name}, so old code may have been checked: "
                "build it again, or give the suite `cmake` and `target`"
            )
