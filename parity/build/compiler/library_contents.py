"""What a built library tells of the sources that it was made from."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from parity.build.compiler.dependencies import is_thin_archive
from parity.core.system.processes import Processes

_EXPORTED = re.compile(r"^[0-9a-f]+ [TDBR] (.*)", re.MULTILINE)
# It ends at the parameters, an ABI tag or a version. Templates and operators are left out.
_QUALIFIED_NAME = re.compile(r"[\w:]+(?=$|[(\[@])")


def _output_of(command: Sequence[object]) -> str:
    processes = Processes()
    try:
        return processes.run(list(map(str, command)))[1]
    except OSError:  # without binutils, nothing is known of the library
        return ""
    finally:
        processes.stop()


def _attribute(name: str, unit: str) -> str:
    found = re.search(rf"\bDW_AT_{name}\s*: (?:\(.*?\):? )*(.*)", unit)
    return found[1] if found else ""


class LibraryContents:
    """Each part is read when it is first needed, since a library may be large."""

    def __init__(self, path: Path) -> None:
        self.path = path

    @cached_property
    def _members(self) -> list[str]:
        return _output_of(["ar", "t", self.path]).splitlines() if self.path.suffix == ".a" else []

    @cached_property
    def built_ns(self) -> int:
        files = [self.path]
        if is_thin_archive(str(self.path)):  # whose members are rebuilt without it
            files += filter(Path.is_file, map(Path, self._members))
        return max(file.stat().st_mtime_ns for file in files)

    @cached_property
    def compiled_paths(self) -> set[Path]:
        """The sources that its debug information names, wherever they were at the time."""
        dump = _output_of(
            ["readelf", "--debug-dump=info,no-follow-links", "--dwarf-depth=1", self.path]
        )
        units = dump.split("(DW_TAG_compile_unit)")[1:]
        paths = (Path(_attribute("comp_dir", unit), _attribute("name", unit)) for unit in units)
        return {path for path in paths if path.is_absolute()}

    @cached_property
    def source_names(self) -> set[str]:
        """The names of its sources, without their folders. That of a member may lack its suffix."""
        symbols = _output_of(["readelf", "--syms", "--wide", self.path])
        names = re.findall(r" FILE +LOCAL +\w+ +ABS (.+)", symbols)
        names += [member.removesuffix(".o") for member in self._members]
        return {Path(name).name for name in (*names, *self.compiled_paths)}

    @cached_property
    def scopes(self) -> dict[str, set[tuple[str, ...]]]:
        """The namespaces and classes in which it exports each name, apart from inline code."""
        table = "--extern-only" if self.path.suffix in (".a", ".o") else "--dynamic"
        listing = _output_of(["nm", "--demangle", "--defined-only", table, self.path])
        scopes = defaultdict(set)
        for symbol in _EXPORTED.findall(listing):
            if found := _QUALIFIED_NAME.match(symbol):
                *scope, name = found[0].split("::")
                scopes[name].add(tuple(scope))
        return dict(scopes)
