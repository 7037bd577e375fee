"""What the file system tells of a path without reading the file."""

# ruff: noqa: PTH115, PTH116, PTH118, PTH120 (pathlib is too slow for thousands of headers)

from __future__ import annotations

import os
import stat
from pathlib import Path

MISSING = "missing"


def stamp_of(path: str) -> str:
    """Returns a text that changes when the file does, or when the path leads to another file."""
    try:
        status = os.stat(path)
    except OSError:
        return MISSING
    return f"{status.st_ino}:{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"


class ChangeTimes:
    """Tells when each path came to lead to its present contents, however old the file claims to be.

    It uses the time of the last change of status, which no tool can set back. Answers are kept, so
    an instance describes one moment. The folders that hold `product` are left out, since moving one
    of them moves the product along with its inputs.
    """

    def __init__(self, product: Path) -> None:
        self._times = {str(folder): 0 for folder in product.parents if not folder.is_symlink()}

    def of(self, path: str) -> int:
        """Returns nanoseconds since the epoch, for an absolute path."""
        if path not in self._times:
            self._times[path] = 0  # ends a cycle of links
            self._times[path] = max(self._of_last_step(path), self.of(os.path.dirname(path)))
        return self._times[path]

    def _of_last_step(self, path: str) -> int:
        try:
            status = os.lstat(path)
            if stat.S_ISLNK(status.st_mode):
                target = os.path.join(os.path.dirname(path), os.readlink(path))
                return max(status.st_ctime_ns, self.of(target))
        except OSError:
            return 0
        # A new entry sets both times of a folder. Moving the folder sets only one.
        if stat.S_ISDIR(status.st_mode) and status.st_ctime_ns == status.st_mtime_ns:
            return 0
        return status.st_ctime_ns
