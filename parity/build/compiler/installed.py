"""Tells the files that a package manager has unpacked from those that a user edits."""

from __future__ import annotations

import re
from pathlib import Path

SYSTEM = ("/usr/include/", "/usr/lib/", "/usr/lib64/", "/usr/libexec/", "/lib/", "/lib64/")
_ALSO_INSTALLED = ("/usr/local/include/", "/usr/local/lib/", "/usr/share/", "/nix/store/")
_OF_PYTHON = re.compile(r"/(site|dist)-packages/")
_PART_OF_A_PREFIX = re.compile(r"/(?=(?:include|lib|lib64|share|pkgs|envs)/)")


def is_installed(path: str) -> bool:
    """Tells whether it belongs to the system, pip or conda. A folder must end with a slash."""
    if path.startswith((*SYSTEM, *_ALSO_INSTALLED)) or _OF_PYTHON.search(path):
        return True
    prefixes = (path[: found.start()] for found in _PART_OF_A_PREFIX.finditer(path))
    return any(Path(f"{prefix}/conda-meta").is_dir() for prefix in prefixes)
