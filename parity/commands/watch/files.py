"""Notices which files have other contents. It polls, which no way of saving can escape."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from parity.core.system.files import HEADERS, SOURCES

_OF_PYTHON, _OF_CMAKE = (".py", ".toml", ".ini", ".cfg"), (".cmake", "CMakeLists.txt")
_OF_TOOLS = ("CMakeCache.txt", "pyvenv.cfg", "conda-meta")
_LARGEST_READ, _MOST_IN_A_TREE = 1 << 24, 20_000
# A file's time comes from a clock that lags by up to one tick of the kernel.
_TICK_NS = 10_000_000

Stamp = tuple[int, ...]


def is_code(path: str) -> bool:
    return path.endswith((*_OF_PYTHON, *_OF_CMAKE, ".in", *HEADERS, *SOURCES))


def _is_users(entry: os.DirEntry[str]) -> bool:
    if entry.name.startswith((".", "__pycache__")):
        return False
    return not (entry.is_dir() and any(Path(entry, name).exists() for name in _OF_TOOLS))


def _entries(folder: str) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            return list(filter(_is_users, entries))
    except OSError:
        return []


def tree_of(root: Path) -> Iterator[str]:
    """Its folders, its code, and the other files that its CMake code names."""
    pending, others, cmake, count = [str(root)], [], "", 0
    while pending and count < _MOST_IN_A_TREE:
        yield (folder := pending.pop(0))
        for entry in _entries(folder):
            count += 1
            if entry.is_dir(follow_symlinks=False):
                pending.append(entry.path)
            elif not (is_code(entry.name) and entry.is_file()):
                others.append(entry)
            else:
                yield entry.path
                if entry.name.endswith(_OF_CMAKE):
                    cmake += Path(entry).read_text(errors="replace")
    yield from (entry.path for entry in others if entry.name in cmake)


def stamp_of(path: str) -> Stamp:
    try:
        status = os.stat(path)  # noqa: PTH116 (thousands of calls a second)
    except OSError:
        return ()
    return status.st_ctime_ns, status.st_mtime_ns, status.st_size, status.st_ino


def _contents(path: str, stamp: Stamp) -> object:
    if Path(path).is_dir():  # an editor's own files come and go
        return sorted(e.name for e in _entries(path) if is_code(e.name) or e.is_dir())
    try:
        is_small = stamp and stamp[2] <= _LARGEST_READ
        return hashlib.sha256(Path(path).read_bytes()).digest() if is_small else stamp
    except OSError:
        return stamp


class Watched:
    def __init__(self) -> None:
        self._seen: dict[str, tuple[Stamp, object]] = {}

    def __len__(self) -> int:
        return len(self._seen)

    def follow(self, paths: Iterable[str], started_ns: int) -> set[str]:
        """In place of the others. Gives the new files that may have changed since the start."""
        known, self._seen, doubtful = self._seen, {}, set()
        for path in paths:
            if path not in known:
                known[path] = (stamp := stamp_of(path)), _contents(path, stamp)
                if stamp and stamp[0] >= started_ns - _TICK_NS and not Path(path).is_dir():
                    doubtful.add(path)
            self._seen[path] = known[path]
        return doubtful

    def is_touched(self) -> bool:
        """Tells whether a save has begun. Until it ends, the file may read as empty."""
        return any(stamp_of(path) != stamp for path, (stamp, _) in self._seen.items())

    def changes(self) -> set[str]:
        """Since the last time."""
        changed = set()
        for path, (stamp, contents) in self._seen.items():
            if (now := stamp_of(path)) != stamp:
                self._seen[path] = now, _contents(path, now)
                changed |= {path} if self._seen[path][1] != contents else set()
        return changed
