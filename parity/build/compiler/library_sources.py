"""Ties a built library to the user's files that it was made from.

A tie can fail a test, so a like name is never enough. Either the library's debug information names
the very file, or the file defines something that the library exports.
"""

from __future__ import annotations

import os
import re
from collections import deque
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path

from parity.build.codegen.unit import STRING_OR_COMMENT
from parity.build.compiler.directives import text_at
from parity.build.compiler.installed import is_installed
from parity.build.compiler.library_contents import LibraryContents
from parity.build.compiler.search_path import SearchPath
from parity.core.system.files import SOURCES
from parity.core.system.libraries import registers_operators

_MOST_ENTRIES = 20_000  # in the search below one folder
_FOLDER_OF_PRODUCTS = re.compile(r"(cmake-)?_?build.*|lib(64|s)?|out|bin|dist")
# A function's name and parameters, and then its body or a constructor's initialisers.
_DEFINITION = re.compile(
    r"(?<![\w.])(\w+)\s*\((?:[^(){};]|\([^(){};]*\))*\)"
    r"(?:\s*(?:const|noexcept|override|final)\b)*\s*(?:(?:->[^;{}()]+)?\{|:\s*\w+\s*[({][^;]*\{)"
)
_CONDITION_OR_INCLUDE = re.compile(r'^[ \t]*#[ \t]*(if|endif|include)(?:\s*(["<].+?[">]))?', re.M)
_INCLUDE_GUARD = re.compile(r"#\s*(?:ifndef\s+|if\s*!\s*defined\W+)(\w+)\W*#\s*define\s+\1\b")


def _without_comments(file: Path) -> str:
    def kept(found: re.Match[str]) -> str:
        return found[0] if found[0].startswith('"') else " "

    return STRING_OR_COMMENT.sub(kept, text_at(str(file)))


def _defines_part_of(library: LibraryContents, source: Path) -> bool:
    code = STRING_OR_COMMENT.sub("", text_at(str(source)))
    words = set(re.findall(r"\w+", code))
    for name in set(_DEFINITION.findall(code)):
        if any(words.issuperset(scope) for scope in library.scopes.get(name, ())):
            return True
    spaces = re.findall(r"\bTORCH_LIBRARY\w*\s*\(\s*(\w+)", code)
    return any(registers_operators(library.path, f"{space}\0") for space in spaces)


def _roots(library: Path, headers: Iterable[Path]) -> set[Path]:
    """Returns the folders below which the library's sources are likely to be."""
    roots = set()
    for header in headers:
        roots.add(header.parent)
        roots.update(at.parent for at in header.parents[:3] if at.name in ("include", "inc"))
    roots.add(library.parent)
    roots.update(at.parent for at in library.parents[:3] if _FOLDER_OF_PRODUCTS.fullmatch(at.name))
    too_wide = (Path.home(), *Path.home().parents)
    return {root for root in roots if root not in too_wide and not is_installed(f"{root}/")}


def _sources_below(root: Path) -> Iterator[Path]:
    pending, count = deque([str(root)]), 0
    while pending and count < _MOST_ENTRIES:
        try:
            entries = sorted(os.scandir(pending.popleft()), key=lambda entry: entry.name)
        except OSError:
            continue
        count += len(entries)
        for entry in entries:
            if entry.is_dir(follow_symlinks=False):
                if not (entry.name.startswith(".") or is_installed(f"{entry.path}/")):
                    pending.append(entry.path)
            elif entry.name.endswith(SOURCES) and entry.is_file():
                yield Path(entry.path)


def sources_of(library: LibraryContents, headers: Collection[Path]) -> set[Path]:
    """Finds the library's sources. `headers` are the user's own that the suite includes."""
    roots = _roots(library.path, headers)
    nearby = {source.resolve() for root in roots for source in _sources_below(root)}
    compiled = {path.resolve() for path in library.compiled_paths if path.is_file()}
    certain = {path for path in compiled if not is_installed(str(path))}
    # Debug information that points far away may be from before the project was copied.
    settled = {path.name for path in certain & nearby}
    unsettled = [source for source in nearby if source.name not in settled]

    named = [path for path in unsettled if {path.name, path.stem} & library.source_names]
    found = [source for source in named if _defines_part_of(library, source)]
    if not (found or certain):  # it may be stripped
        stems = {library.path.name.removeprefix("lib").partition(".")[0]}
        stems.update(header.stem for header in headers)
        named = [source for source in unsettled if source.stem in stems]
        found = [source for source in named if _defines_part_of(library, source)]

    # Of two files with one name, such as a copy or a variant for another machine, either may be the
    # source. Only the older one proves anything.
    found.sort(key=lambda source: source.stat().st_mtime_ns, reverse=True)
    oldest = {source.name: source for source in found}
    return {*oldest.values(), *(path for path in certain if path.name not in oldest)}


def _includes_in(file: Path) -> Iterator[tuple[str, bool]]:
    """Yields each `"a.h"` or `<a.h>` that it includes, and whether that depends on a condition."""
    code = _without_comments(file)
    depth = -1 if _INCLUDE_GUARD.match(code.replace("#pragma once", "").lstrip()) else 0
    for directive, name in _CONDITION_OR_INCLUDE.findall(code):
        if directive == "if":
            depth += 1
        elif directive == "endif":
            depth -= 1
        elif name:
            yield name, depth > 0


def _declares_part_of(library: LibraryContents, header: Path) -> bool:
    return not library.scopes.keys().isdisjoint(
        re.findall(r"(\w+)\s*\(", _without_comments(header))
    )


def _header_named(
    name: str, includer: Path, library: LibraryContents, folders: Sequence[Path], read: set[Path]
) -> Path | None:
    """Guesses which file the library's own build found, whose folders are not known."""
    beside = str(includer.parent)
    for path in map(Path, SearchPath(tuple(map(str, folders))).candidates(name, beside)):
        if path.is_file():
            return path.resolve()
    # A bare name, such as <math.h>, may well be the system's.
    for path in sorted(read):
        if str(path).endswith(f"/{name[1:-1]}") and (
            "/" in name or _declares_part_of(library, path)
        ):
            return path
    return None


def with_headers(
    sources: set[Path], library: LibraryContents, folders: Sequence[Path], read: set[Path]
) -> set[Path]:
    """Adds the user's headers that the library's sources include.

    One that is included under a condition counts only if the suite has `read` it too. Otherwise
    the library's own build might not know it, and building again would not help.
    """
    files, pending = set(sources), list(sources)
    while pending:
        file = pending.pop()
        for name, is_conditional in _includes_in(file):
            header = _header_named(name, file, library, folders, read)
            if not header or header in files or is_installed(str(header)):
                continue
            if header in read or not is_conditional:
                files.add(header)
                pending.append(header)
    return files
