"""What is in the libraries that a user has built."""

from __future__ import annotations

import mmap
import os
import re
from collections.abc import Sequence
from pathlib import Path

_STANDARD_LIBRARY = "libstdc++.so.6"
_REGISTRARS = (b"_ZN5torch7LibraryC", b"aoti_torch_library_init")


def library_folders(flags: Sequence[str]) -> list[str]:
    """The absolute folders that the `flags` name with `-L`, in any of its spellings."""
    return re.findall(r"^(?:-Wl,)?-L[\n,]?(/.*)", "\n".join(flags), re.MULTILINE)


def file_of(library: str | Path, flags: Sequence[str]) -> Path | None:
    """None for a name that is not in a folder of the `flags`, as one of the system is not."""
    if isinstance(library, Path):
        return library
    folders = library_folders(flags)
    files = (
        Path(folder, f"lib{library}{suffix}") for folder in folders for suffix in (".so", ".a")
    )
    return next(filter(Path.is_file, files), None)


def registers_operators(library: Path, *names: str) -> bool:
    if not (library.is_file() and library.stat().st_size):
        return False
    with library.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        has_names = all(data.find(name.encode()) >= 0 for name in names)
        return has_names and any(data.find(registrar) >= 0 for registrar in _REGISTRARS)


def link_arguments(libraries: Sequence[str | Path], flags: Sequence[str]) -> list[str | Path]:
    """An item that starts with a dash is a flag."""
    arguments: list[str | Path] = []
    for library in libraries:
        file = file_of(library, flags)
        if isinstance(library, Path) and library in arguments:
            continue
        named = [library if isinstance(library, Path) or library[:1] == "-" else f"-l{library}"]
        # Nothing refers to an operator's registration, so the linker would leave it out.
        if file and registers_operators(file):
            named = ["-Wl,--push-state,--no-as-needed,--whole-archive", *named, "-Wl,--pop-state"]
        arguments += named
    # In a group, the order of archives does not matter.
    return ["-Wl,--start-group", *arguments, "-Wl,--end-group"] if arguments else []


def _version_of(library: Path) -> list[int]:
    return list(map(int, re.findall(r"\d+", library.resolve().name)))


def newer_standard_library(libraries: Sequence[str | Path], flags: Sequence[str]) -> Path | None:
    """One that lies beside them, as in a conda environment. A program of theirs would load it."""
    files = filter(None, (file_of(library, flags) for library in libraries))
    beside = [own for file in files if (own := file.with_name(_STANDARD_LIBRARY)).is_file()]
    maps = Path("/proc/self/maps").read_bytes() if beside else b""
    loaded = re.findall(rb"/.*/libstdc\+\+\.so\S*", maps)[:1]
    newest = max(
        [*(Path(os.fsdecode(path)) for path in loaded), *beside], key=_version_of, default=None
    )
    return newest if newest in beside else None
