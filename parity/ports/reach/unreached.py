"""Finds the lines that never ran in the functions that did."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from itertools import groupby
from pathlib import Path

from parity.core.model.reach import Followed
from parity.core.system.machine_code import functions_around, instructions_in
from parity.ports.reach.own_lines import Line, OwnLines

_NO_CODE = re.compile(r'//.*|/\*[\s\S]*?\*/|"(\\.|[^"\\\n])*"|^\s*#.*', re.MULTILINE)
_ONLY_FORM = re.compile(r"([\s{}();]|\b(else|do|try|break|default:)(?!\w))*")
_LABELS = re.compile(r"^([\s{}]|else\b|default\s*:|case\b[^;]*?(?<!:):(?!:)|catch\s*\(.*?\))*")
# A constant, and no variable such as `squared_error`.
_ERROR_NAME = (
    r"(\w+::)*(?=k?[A-Z])(\w*(?i:err|invalid|fail|bad|unsupported)\w*|E[A-Z]{3,})(\([\s\S]*)?"
)
_REFUSES = re.compile(
    r"throw\b|(std::)?(abort|_?[eE]xit|terminate|unreachable)\s*\(|__builtin_(trap|unreachable)"
    r"|(\w+_)?(?i:assert|check|error|fatal|abort|panic|fail|die)(_[A-Z_]+)?\s*\("
    rf"|return\s+(-\s*\d+|-?{_ERROR_NAME}|false|NULL|nullptr|std::nullopt)\s*$"
    r"|goto\s+(err|fail|bad)"
)
_COMPLAINS = re.compile(r"(std::)?(f?printf|f?puts|perror|cerr|clog)\b|errno\s*=|\w*LOG\w*\s*\(")
_TIDIES = re.compile(r"(std::)?(free|fflush|fclose)\s*\(|delete\b")
_NEXT_BRANCH = re.compile(r"\s*(}|(else|case|default)\b)")
_HAS_LEFT = re.compile(r"\b(return|throw|goto|break|continue)\b[^;]*;")
_LEAVES = re.compile(r"(return\s*-?(\d*|[A-Z][A-Z_\d]+)|goto\s+\w+)\s*$")


def _only_refuses(code: str) -> bool:
    statements = [text for part in code.split(";") if (text := _LABELS.sub("", part).strip())]
    if not statements:
        return True
    *before, last = statements
    has_complained = any(map(_COMPLAINS.match, before))
    is_refusal = _REFUSES.match(last) or (has_complained and _LEAVES.match(last))
    # Whatever comes before a `throw` only makes its message.
    is_idle = all(_COMPLAINS.match(text) or _TIDIES.match(text) for text in before)
    return bool(is_refusal and (is_idle or not last.startswith(("return", "goto"))))


def _stretch_around(code: list[str], number: int, ran: Collection[int]) -> range:
    """From the start of that line's statement to where control leaves, or meets a line that ran.

    It goes by the text, since some lines of a statement have no instruction of their own.
    """
    first = last = number
    while first > 1 and re.search(r"[(,<+]\s*$", code[first - 2]):
        first -= 1
    while last < len(code) and last + 1 not in ran and not _NEXT_BRANCH.match(code[last]):
        if _HAS_LEFT.search("\n".join(code[first - 1 : last])):
            break
        last += 1
    return range(first, last + 1)


def worth_naming(file: Path, never: Collection[int], ran: Collection[int]) -> Iterator[int]:
    """Those of the lines that never ran which have code, and do more than refuse an input."""
    text = file.read_text("utf-8", "replace")
    code = _NO_CODE.sub(lambda found: "\n" * found[0].count("\n"), text).split("\n")
    stretch, is_refusal = range(0), False
    for number in sorted(never):
        if number > len(code) or _ONLY_FORM.fullmatch(code[number - 1]):
            continue
        if number not in stretch:
            stretch = _stretch_around(code, number, ran)
            is_refusal = _only_refuses("\n".join(code[n - 1] for n in stretch))
        if not is_refusal:
            yield number


def _instructions_around(
    followed: Followed, blocks: Collection[int]
) -> Iterator[tuple[int, int | None]]:
    """The address of each in the functions that have run, and that of its block."""
    for number, library in enumerate(followed.libraries):
        start = Followed.address_of(number, 0)
        offsets = [offset for own, offset in map(Followed.place_of, blocks) if own == number]
        for function in functions_around(library, offsets):
            for offset, block in instructions_in(library, function):
                yield start + offset, None if block is None else start + block


def unreached_lines(lines: OwnLines, blocks: Collection[int]) -> list[Line]:
    """A line has run if any of its instructions has, in any instance of a template."""
    instructions = list(_instructions_around(lines.followed, blocks))
    line_at = lines.at(address for address, _ in instructions)
    has_run: dict[Line, bool] = defaultdict(bool)
    for address, block in instructions:
        if line := line_at.get(address):
            has_run[line] |= block is None or block in blocks
    found = []
    for file, own in groupby(sorted(has_run), lambda line: line.file):
        numbers = {line.number: has_run[line] for line in own}
        ran = {number for number in numbers if numbers[number]}
        found += [Line(file, number) for number in worth_naming(file, numbers.keys() - ran, ran)]
    return found


def as_ranges(lines: list[Line]) -> tuple[str, ...]:
    """As in `rope.h:41-47`. A range may span a line that has no code."""
    ranges: list[list[Line]] = []
    for line in lines:
        last = ranges[-1][-1] if ranges else None
        if last and last.file == line.file and _has_no_code_between(last, line):
            ranges[-1].append(line)
        else:
            ranges.append([line])
    return tuple(
        f"{own[0].file.name}:{own[0].number}" + (f"-{own[-1].number}" if own[1:] else "")
        for own in ranges
    )


def _has_no_code_between(first: Line, second: Line) -> bool:
    between = first.file.read_text("utf-8", "replace").split("\n")[first.number : second.number - 1]
    return bool(_ONLY_FORM.fullmatch(_NO_CODE.sub("", "\n".join(between))))
