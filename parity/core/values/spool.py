"""Temporary files for the large tensors of a port, so that a model is not held several times."""

from __future__ import annotations

import os
import tempfile
import uuid
import weakref
from collections.abc import Iterator
from functools import cache, partial
from itertools import zip_longest
from pathlib import Path

from parity.core.model.errors import CaseError

LARGEST_IN_MEMORY = 1 << 18  # bytes; cpp/core/wire.cpp has the same bound
_CHUNK = 1 << 22


@cache
def _folder() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="torch-parity-")


def folder() -> str:
    return _folder().name


class SpoolFile:
    """Deleted when nothing refers to it any more. Files with the same bytes are equal."""

    def __init__(self, path: str) -> None:
        self.path = path
        weakref.finalize(self, Path(path).unlink, missing_ok=True)

    @classmethod
    def holding(cls, contents: memoryview) -> SpoolFile:
        try:
            descriptor, path = tempfile.mkstemp(dir=folder())
            spooled = cls(path)
            with os.fdopen(descriptor, "wb") as file:
                file.write(contents)
        except OSError as error:
            raise CaseError(
                f"{folder()} cannot be written: {error.strerror}. Set TMPDIR."
            ) from error
        return spooled

    def __reduce__(self) -> tuple[type[SpoolFile], tuple[str]]:
        """Another process gets a name of its own for the file, and deletes that one."""
        os.link(self.path, path := f"{folder()}/{uuid.uuid4().hex}")
        return SpoolFile, (path,)

    def read(self) -> bytes:
        return Path(self.path).read_bytes()

    def chunks(self, size: int = _CHUNK) -> Iterator[bytes]:
        with Path(self.path).open("rb") as file:
            yield from iter(partial(file.read, size), b"")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, SpoolFile) and all(
            ours == theirs for ours, theirs in zip_longest(self.chunks(), other.chunks())
        )
