"""The system calls with which one folder safely takes the place of another."""

from __future__ import annotations

import ctypes
import errno
import fcntl
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_AT_FDCWD, _RENAME_EXCHANGE = -100, 2


def exchange(first: Path, second: Path) -> bool:
    """Swaps two folders in one step. Returns False where the system cannot, as on NFS."""
    rename = getattr(ctypes.CDLL(None), "renameat2", None)
    if rename is None:
        return False
    return not rename(_AT_FDCWD, bytes(first), _AT_FDCWD, bytes(second), _RENAME_EXCHANGE)


def flush(file: Path) -> None:
    """Writes a file to the disk. Some file systems report only now that they are full."""
    with file.open("rb") as opened:
        os.fsync(opened.fileno())


def share(file: Path, name: Path) -> None:
    """Gives a file a second name, which takes no room if the file system has hard links."""
    try:
        os.link(file, name, follow_symlinks=False)
    except OSError as error:
        if error.errno not in (errno.EPERM, errno.EOPNOTSUPP, errno.ENOSYS, errno.EXDEV):
            raise
        shutil.copy2(file, name, follow_symlinks=False)


@contextmanager
def locked(folder: Path, *, waits: bool) -> Iterator[bool]:
    """Locks a folder until the block or the process ends, and tells whether it could."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX if waits else fcntl.LOCK_EX | fcntl.LOCK_NB)
            is_ours = True
        except OSError:  # another process has it, or the file system has no locks
            is_ours = False
        yield is_ours
    finally:
        os.close(descriptor)
