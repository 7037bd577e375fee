"""What a recording holds, as data. Its text files are made from this, and a later run reads it."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Literal

import msgspec

from parity.core.model.case import Entry
from parity.core.model.errors import FileFormatError
from parity.core.system.files import read_text

INDEX = "recording.json"
_FORMAT = 1
Kind = Literal["libtorch", "plain"]
Suffix = Literal[".c", ".cpp", ".cu"]


@dataclass(frozen=True)
class RecordedProgram:
    """How a suite is built, with every path as the recording spells it."""

    kind: Kind
    preamble: str  # of cases.cpp, ahead of the entries
    sources: tuple[tuple[Suffix, str], ...] = ()  # the text of each further file
    flags: tuple[tuple[Suffix, str], ...] = ()  # for the files of each suffix, in CMake's quotes
    commands: tuple[tuple[str, str], ...] = ()  # of CMake, each with its arguments after the target


@dataclass(frozen=True)
class Listed:
    """One case of a recording. Cases with equal programs share one."""

    name: str
    module: str | None  # from the folder that holds the recording; None if that is not known
    file: Annotated[str, msgspec.Meta(pattern=r"^[\w.-]+\.safetensors$")]  # in cases/
    folder: str  # in which it runs, from the recording's folder
    entries: tuple[Entry, ...]


@dataclass(frozen=True)
class RecordedSuite:
    program: RecordedProgram
    cases: tuple[Listed, ...]


def unreadable(path: Path, reason: object) -> FileFormatError:
    return FileFormatError(
        f"{path} cannot be read: {reason}. Restore it, or delete {path.parent} and record all "
        "cases again."
    )


def index_text(suites: Sequence[RecordedSuite]) -> str:
    return json.dumps({"format": _FORMAT, "suites": list(map(asdict, suites))}, indent=1) + "\n"


def read_index(path: Path) -> list[RecordedSuite]:
    try:
        stored = msgspec.convert(json.loads(read_text(path)), dict[str, object])
        if stored.get("format") != _FORMAT:
            reason = f"it is in format {stored.get('format')!r}, and this release reads {_FORMAT}"
            raise unreadable(path, reason)
        return msgspec.convert(stored.get("suites"), list[RecordedSuite])
    except (ValueError, msgspec.ValidationError) as error:
        raise unreadable(path, error) from error
