"""Turns addresses in compiled code into lines of the user's own sources."""

import re
import subprocess
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from pathlib import Path

_LINE = re.compile(r"(/.+):([1-9]\d*)(?: \(discriminator \d+\))?")
_NOT_OWN = re.compile(
    r"/torch/include/|/include/(parity|c\+\+)/|^/usr/(include|lib)/|/parity_cases\.cpp$"
    r"|/Eigen/(CXX11/)?src/|/lib/(gcc|clang)/"
)
Frame = tuple[str, int]  # a library, and an offset in it


def _is_own(file: str) -> bool:
    return not _NOT_OWN.search(file) and Path(file).is_file()


def _lines_at(frames: Iterable[Frame]) -> dict[Frame, list[str]]:
    """Asks once for each library. A frame has several lines where functions were inlined."""
    lines: dict[Frame, list[str]] = {frame: [] for frame in frames}
    for library, own in groupby(sorted(lines), lambda frame: frame[0]):
        answer = subprocess.run(
            ["addr2line", "--addresses", "--inlines", "--exe", library],
            input="".join(f"{offset:#x}\n" for _, offset in own),
            capture_output=True,
            text=True,
            errors="replace",
        )
        offset = 0
        for text in answer.stdout.splitlines():
            if text.startswith("0x"):
                offset = int(text, 16)
            elif (found := _LINE.fullmatch(text)) and _is_own(found[1]):
                lines[library, offset].append(f"{Path(found[1]).resolve()}:{found[2]}")
    return lines


def own_lines(frames: Iterable[Frame]) -> Iterator[str]:
    """The innermost comes first. None without line tables."""
    for _, of_one_library in groupby(frames, lambda frame: frame[0]):
        yield from own_lines_of_each([list(of_one_library)])[0]


def own_lines_of_each(stacks: Sequence[Sequence[Frame]]) -> list[tuple[str, ...]]:
    lines = _lines_at(frame for stack in stacks for frame in stack)
    return [tuple(line for frame in stack for line in lines[frame]) for stack in stacks]
