"""Retraces the compiler's search for each header, to find every path that decided a compile.

A depfile lists only the files that were read. A compile also depends on the paths at which nothing
was found, on the files that were only probed, and on the links through which a header was reached.
"""

# ruff: noqa: PTH110, PTH116, PTH120 (pathlib is too slow for thousands of headers)

from __future__ import annotations

import filecmp
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from parity.build.compiler.directives import (
    Directives,
    Macros,
    assembled_names,
    directives_in,
    directives_of_flags,
    is_literal,
    text_at,
)
from parity.build.compiler.search_path import SearchPath

_FOLDER_OF_DATA = re.compile(
    r"(?:^-Wa,(?:.*,)?-I,?|^-Xassembler\n-I|^--embed-dir=)(/[^,\n]*)", re.M
)


def outermost_missing(path: str) -> str:
    """Shortens a missing path to its first missing folder, which stands for all paths inside."""
    while (parent := os.path.dirname(path)) != path and not os.path.exists(parent):
        path = parent
    return path


def _size_and_second(path: str) -> tuple[int, int]:
    status = os.stat(path)
    return status.st_size, int(status.st_mtime)


class Lookups:
    """The searches of one compile, which has read the files `read` and `precompiled`."""

    def __init__(
        self, search: SearchPath, flags: Sequence[str], read: set[str], precompiled: Iterable[str]
    ) -> None:
        self.names: set[str] = set()  # all that were searched for, without quotes or brackets
        self.is_complete = True  # false if the name of some file could not be worked out
        self.assembles_files = False
        self._search = search
        self._flags = flags
        self._data_folders = tuple(_FOLDER_OF_DATA.findall("\n".join(flags)))
        self._read = read
        self._known = {*read, *precompiled}
        self._alike: dict[tuple[int, int], list[str]] = defaultdict(list)
        for path in self._known:
            with suppress(OSError):
                self._alike[_size_and_second(path)].append(path)
        self._tried: set[str] = set()
        self._found: set[str] = set()
        self._done: set[tuple[str, str | None]] = set()

    def _was_read(self, path: str) -> bool:
        """Tells whether the compiler took this file, under this path or another.

        g++ resolves the links to a system header before it lists it. Under `#pragma once`, it also
        skips a copy of a header that it has read, and lists only the first.
        """
        if path in self._known:
            return True
        try:
            others = self._alike.get(_size_and_second(path), ())
            return any(filecmp.cmp(path, other, shallow=False) for other in others)
        except OSError:
            return False

    def _include(self, name: str, beside: str | None) -> list[str]:
        """Notes the search for a header, and returns the paths under which it was read."""
        key = name, beside if name.startswith('"') else None
        if key in self._done:
            return []
        self._done.add(key)
        candidates = self._search.candidates(name, beside)
        found = [path for path in candidates if self._was_read(path)]
        # With none, a condition has switched the directive off. With several, `#include_next` may
        # have led from the first to the last.
        if found:
            self.names.add(name[1:-1])
            self._found.update(found)
            self._tried.update(candidates[: candidates.index(found[-1])])
        return found

    def _probe(self, name: str, beside: str | None) -> list[str]:
        """Notes every place where a probed file may be, and returns those where it is."""
        candidates = self._search.candidates(name, beside)
        candidates += SearchPath(self._data_folders).candidates(name, None)
        self.names.add(name[1:-1])
        self._tried.update(candidates)
        return list(filter(os.path.isfile, candidates))

    def _follow(self, file: Directives, beside: str | None, macros: Macros) -> list[str]:
        self.assembles_files |= file.assembles_files
        for probe in file.probes:
            for name in macros.expansions(probe):
                if is_literal(name):
                    self._probe(name, beside)
                elif name.endswith("("):
                    self.is_complete = False
        names = (name for include in file.includes for name in macros.expansions(include))
        return [path for name in filter(is_literal, names) for path in self._include(name, beside)]

    def retrace(self, text: str) -> None:
        """Follows the directives of the compiled `text`, of the flags and of all that was read."""
        files = {path: directives_in(text_at(path)) for path in self._read}
        unit, flags = directives_in(text), directives_of_flags(self._flags)
        macros = Macros([unit, flags, *files.values()])
        pending = [*self._follow(unit, None, macros), *self._follow(flags, None, macros)]
        for path, file in files.items():
            pending += self._follow(file, os.path.dirname(path), macros)

        # A header that was reached through a link finds its neighbours through that link too.
        followed = set(map(os.path.normpath, self._known))
        while pending:
            path = pending.pop()
            if os.path.normpath(path) not in followed:
                followed.add(os.path.normpath(path))
                file = directives_in(text_at(path))
                pending += self._follow(file, os.path.dirname(path), macros)

        # What is left was named by `-include`, or by a macro that puts a name together.
        computing = [
            path for path, file in files.items() if not all(map(is_literal, file.includes))
        ]
        for header in self._read - self._found:
            for name in self._search.names_of(header):
                for beside in (None, *map(os.path.dirname, computing)):
                    self._include(name, beside)

    def retrace_assembler(self, preprocessed: str) -> None:
        """Follows `.incbin` and `.include`, which the preprocessor does not know."""
        pending, seen = assembled_names(preprocessed), set()
        while pending:
            if (name := pending.pop()) in seen:
                continue
            seen.add(name)
            found = self._probe(f"<{name}>", None) if name else []
            if not found:
                self.is_complete = False
            for path in found:
                if Path(path).suffix.lower() in (".s", ".asm", ".inc"):
                    pending += assembled_names(text_at(path))

    def paths(self) -> set[str]:
        """Returns the paths, with a file or without, at which a change could alter the compile."""
        resolved = {os.path.realpath(path) for path in self._found - self._known}
        return {*(self._read - resolved), *self._found, *map(outermost_missing, self._tried)}
