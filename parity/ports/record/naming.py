"""How a recording names its cases' files, their test modules, and the user's other files."""

from __future__ import annotations

import hashlib
import os
import re
from pathlib import Path

_LONGEST_NAME = 80


def file_name_of(test: str) -> str:
    """Names the file of `module::case`. Names that differ in letter case alone stay apart."""
    readable = re.sub(r"[^\w-]+", "_", test.rpartition("::")[2], flags=re.ASCII)[:_LONGEST_NAME]
    return f"{readable}.{hashlib.sha256(os.fsencode(test)).hexdigest()[:6]}.safetensors"


def _is_near(path: Path, folder: Path) -> bool:
    # What shares no folder with the recording is the machine's, and does not move with it.
    return os.path.commonpath([path, folder]) != os.sep


def seen_from(folder: Path, path: Path) -> Path:
    """Returns the path by which the recording in `folder` finds a file of the user's."""
    real = path.resolve()
    return Path(os.path.relpath(real, folder)) if _is_near(real, folder) else path


def module_name(folder: Path, module: Path) -> str:
    """Names a test module from the recording's parent. A test's id would vary with the rootdir."""
    real = module.parent.resolve() / module.name
    return os.path.relpath(real, folder.parent) if _is_near(real, folder) else str(real)
