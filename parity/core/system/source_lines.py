"""Turns addresses in compiled code into lines of the user's own sources."""

import re
import subprocess
from collections.abc import Iterable, Iterator
from itertools import groupby
from pathlib import Path

_LINE = re.compile(r"(/.+):([1-9]\d*)(?: \(discriminator \d+\))?")
_NOT_OWN = re.compile(
    r"/torch/include/|/include/(parity|c\+\+)/|^/usr/(include|lib)/|/parity_cases\.cpp$"
)


def own_lines(frames: Iterable[tuple[str, int]]) -> Iterator[str]:
    """Each frame is a library and an offset, the innermost first. None without line tables."""
    for library, own in groupby(frames, lambda frame: frame[0]):
        command = ["addr2line", "--inlines", "--exe", library, *(hex(offset) for _, offset in own)]
        answer = subprocess.run(command, capture_output=True, text=True, errors="replace")
        for found in filter(None, map(_LINE.fullmatch, answer.stdout.splitlines())):
            if not _NOT_OWN.search(found[1]) and Path(found[1]).is_file():
                yield f"{Path(found[1]).resolve()}:{found[2]}"
