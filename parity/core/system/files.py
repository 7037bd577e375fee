"""Reads and writes the text files that users keep."""

import os
import shutil
import tempfile
from pathlib import Path

from parity.core.model.errors import FileFormatError, ParityError

HEADERS = (".h", ".hh", ".hpp", ".hxx", ".cuh", ".inc", ".inl", ".ipp", ".tpp", ".def")
SOURCES = (".c", ".cc", ".cpp", ".cxx", ".cu")


def read_text(path: Path) -> str:
    try:
        return path.read_text("utf-8-sig")
    except OSError as error:
        raise FileFormatError(f"{path} cannot be read: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise FileFormatError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error


def require_writable(path: Path) -> None:
    """Fails now for a file that could not be written at the end of a long run."""
    if path.is_dir():
        raise ParityError(f"{path} cannot be written: it is a folder.")
    try:
        path.resolve().parent.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=path.resolve().parent).close()
    except OSError as error:
        raise ParityError(f"{path} cannot be written: {error.strerror}.") from error


def replace_text(path: Path, text: str) -> None:
    """A reader sees the old file or the new one, never half of either."""
    path = path.resolve()
    staged = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            staged.write_text(text, "utf-8")
            if path.is_file():
                shutil.copymode(path, staged)
            staged.replace(path)
        finally:
            staged.unlink(missing_ok=True)
    except OSError as error:
        raise ParityError(f"{path} cannot be written: {error.strerror}.") from error
