"""Finds the user's own files among those that a build read, and the libraries that lag behind."""

from __future__ import annotations

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from parity.build.compiler.installed import SYSTEM, is_installed
from parity.build.compiler.library_contents import LibraryContents
from parity.build.compiler.library_sources import sources_of, with_headers
from parity.build.compiler.search_path import folders_of_flags
from parity.core.model.case import Project
from parity.core.system.files import HEADERS
from parity.core.system.libraries import file_of
from parity.core.system.toolchain import Toolchain


@dataclass(frozen=True)
class StaleLibrary:
    """A library that is older than a source or header from which it was built."""

    library: Path
    source: Path  # the newest such file


def own_files(inputs: Iterable[str], toolchain: Toolchain) -> list[Path]:
    folders = toolchain.runtime, toolchain.torch_include.parent, toolchain.python_include
    others = (*SYSTEM, *(f"{folder}/" for folder in folders))
    paths = (path for path in inputs if not os.path.normpath(path).startswith(others))
    return sorted(filter(Path.is_file, map(Path, paths)))


def stale_libraries(project: Project, read: Iterable[Path]) -> list[StaleLibrary]:
    """Checks the libraries that the user named, given the own files that the build has `read`.

    This runs binutils and searches folders, so it is best called once for each project.
    """
    declared = project.target.declared if project.target else project
    named = (file_of(library, project.cflags) for library in declared.libraries)
    libraries = [file for file in dict.fromkeys(named) if file and file.is_file()]
    if not libraries:
        return []
    own = {path.resolve() for path in read if not is_installed(str(path))}
    headers = {path for path in own if path.suffix.lower() in HEADERS}
    folders = [*project.include_dirs, *map(Path, folders_of_flags(project.cflags))]
    # The linker prefers what the suite has compiled itself to the library's copy of it.
    compiled_anew = {file.resolve() for file in (*project.files, *project.cuda_files)} | own

    stale = []
    for library in libraries:
        contents = LibraryContents(library)
        sources = sources_of(contents, headers) - compiled_anew
        files = with_headers(sources, contents, folders, headers)
        newest = max(sorted(files), key=lambda file: file.stat().st_mtime_ns, default=None)
        if newest and newest.stat().st_mtime_ns > contents.built_ns:
            stale.append(StaleLibrary(library, newest))
    return stale
