"""Gives C++ that is a string in a Python file the lines of that file."""

from __future__ import annotations

import json
import linecache
from collections.abc import Iterable
from difflib import SequenceMatcher
from pathlib import Path

_FEWEST_LINES = 2


def _numbers_in(file: str, lines: list[str]) -> dict[int, int]:
    """For each of the lines that the file has too, its number there."""
    theirs = [line.strip() for line in linecache.getlines(file)]
    matcher = SequenceMatcher(None, [line.strip() for line in lines], theirs, autojunk=False)
    return {
        ours + step: there + step + 1
        for ours, there, length in matcher.get_matching_blocks()
        if sum(map(bool, theirs[there : there + length])) >= _FEWEST_LINES
        for step in range(length)
    }


def with_lines(code: str, written_to: Path, callers: Iterable[str]) -> str:
    """Adds #line directives for the one of `callers` that has most of it, if any has half."""
    lines = code.split("\n")
    found = {file: _numbers_in(file, lines) for file in callers}
    file = max(found, key=lambda file: len(found[file]), default="")
    if 2 * len(found.get(file, ())) < len(lines):
        return f"#line 1 {json.dumps(str(written_to), ensure_ascii=False)}\n{code}\n"
    numbers, name = found[file], json.dumps(str(Path(file).absolute()), ensure_ascii=False)
    # A line that is not there as it is, as in an f-string, follows the one before it.
    first = min(numbers)
    numbers.setdefault(0, max(numbers[first] - first, 1))
    marked, expected = [], 0
    for index, line in enumerate(lines):
        number = numbers.get(index, expected)
        if number != expected and not (index and lines[index - 1].endswith("\\")):
            marked.append(f"#line {number} {name}")
            expected = number
        marked.append(line)
        expected += 1
    return "\n".join(marked) + "\n"
