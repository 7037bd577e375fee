"""What is in the libraries that a user has built."""

from __future__ import annotations

import mmap
import re
from collections.abc import Sequence
from pathlib import Path

_REGISTRARS = (b"_ZN5torch7LibraryC", b"aoti_torch_library_init")


def file_of(library: str | Path, flags: Sequence[str]) -> Path | None:
    """None for a name that is not in a folder of the `flags`, as one of the system is not."""
    if isinstance(library, Path):
        return library
    folders = re.findall(r"^(?:-Wl,)?-L[\n,]?(/.*)", "\n".join(flags), re.MULTILINE)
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
