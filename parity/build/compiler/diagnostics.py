"""Hands each message of the compiler and the linker back to the entry at fault."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from parity.build.codegen.unit import Unit

UNIT_FILE = "parity_cases.cpp"
_MAX_ERRORS, _MAX_WIDTH = 3, 400

_LOCATED = re.compile(r"(?P<file>.+?):(?P<line>\d+):(?:\d+:)?\s+(?P<text>.*)")
_IN_NVCCS_FORM = re.compile(r"^(.+?)\((\d+)\): (?:catastrophic )?error[^:]*:", re.MULTILINE)
_NEW_CONTEXT = re.compile(r": (In |At global scope)")
_UNDEFINED = re.compile(r"undefined (?:reference to [`'](.+)'|symbol: (.+))")
_MISSING_HEADER = re.compile(r"error: .*(No such file or directory|file not found)")
_NO_HEADER = (
    "\nAdd its folder to the suite's `include_dirs`, or take the folders from your own build with "
    "`cmake` and `target`."
)


@dataclass
class _Error:
    text: str
    unit_line: int | None  # where the generated file led to it


@dataclass
class Attribution:
    by_symbol: dict[str, str] = field(default_factory=dict)
    shared: str = ""  # what no single entry is to blame for


def _trim(line: str) -> str:
    line = re.sub(r" \[with .*\]| \{aka '[^']*'\}", "", line)
    return line if len(line) <= _MAX_WIDTH else line[:_MAX_WIDTH] + " ..."


def _errors(output: str, entry_lines: range) -> list[_Error]:
    """Parses the errors, each with the line of the entry that led to it.

    g++ names what required a template before the error, and clang in notes after it.
    """
    errors: list[_Error] = []
    required_from = None
    for line in _IN_NVCCS_FORM.sub(r"\1:\2: error:", output).splitlines():
        if _NEW_CONTEXT.search(line) and " error: " not in line:
            required_from = None
        if not (message := _LOCATED.fullmatch(line)):
            continue
        number, text = int(message["line"]), message["text"]
        here = number if message["file"] == UNIT_FILE and number in entry_lines else None
        if text.startswith(("error:", "fatal error:")):
            errors.append(_Error(_trim(line), here or required_from))
        elif text.startswith(("required from", "required by", "recursively required")):
            required_from = here or required_from
        elif errors and re.match(
            r"note: (in expansion of macro|.*(requested|first required) here)", text
        ):
            errors[-1].unit_line = errors[-1].unit_line or here
    return errors


def _summary(errors: list[_Error], source: list[str]) -> str:
    lines: list[str] = []
    for error in errors[:_MAX_ERRORS]:
        own = re.match(rf"{UNIT_FILE}:(\d+):", error.text)
        number = int(own[1]) if own else error.unit_line
        lines.append(error.text)
        if number and number <= len(source):
            lines.append(f"    {source[number - 1].strip()}")
    if len(errors) > _MAX_ERRORS:
        lines.append(f"... and {len(errors) - _MAX_ERRORS} more")
    return "\n".join(lines)


def blame_compile(output: str, unit: Unit) -> Attribution:
    first_line = min((lines.start for lines in unit.lines.values()), default=0)
    last_line = max((lines.stop for lines in unit.lines.values()), default=0)
    errors = _errors(output, range(first_line, last_line))
    source = unit.text.split("\n")
    # After an error in shared code, what the compiler says of the entries means little.
    if not errors or errors[0].unit_line is None:
        shared = [error for error in errors if error.unit_line is None]
        text = _summary(shared, source) or last_lines(output)
        if _MISSING_HEADER.search(text):
            text += _NO_HEADER
        return Attribution(shared=text)
    blame = Attribution()
    for symbol, lines in unit.lines.items():
        if own := [error for error in errors if error.unit_line in lines]:
            blame.by_symbol[symbol] = _summary(own, source)
    return blame


def ends_inside(output: str, folder: Path) -> bool:
    """Tells whether the compiler's trace of an error ends in `folder`.

    g++ traces an implicit member only as far as its class, and not to the code that uses it.
    """
    origin = re.search(r"^(.+?):\d+:\d+:\s+required from here", output, re.MULTILINE)
    return bool(origin and Path(origin[1]).is_relative_to(folder))


def last_lines(output: str) -> str:
    lines = [_trim(line) for line in output.strip().splitlines()[-6:]]
    return "\n".join(lines) or "the compiler failed without a message"


def undefined_symbols(output: str) -> dict[str, str]:
    """Returns the linker's line for each undefined symbol, apart from the interpreter's own."""
    found = {match[1] or match[2]: match[0] for match in _UNDEFINED.finditer(output)}
    return {name: line for name, line in found.items() if not re.match(r"_?Py[A-Z_]", name)}


def blame_link(
    dumps: Iterable[str], symbols: Iterable[str], undefined: Mapping[str, str]
) -> Attribution:
    """Follows references back from each undefined symbol, through `objdump -t -r` of objects."""
    users: dict[str, set[str]] = defaultdict(set)
    for number, dump in enumerate(dumps):
        section = ""
        for line in dump.splitlines():
            if defined := re.match(r"\w{8,} .{7} (\.\S+)\t\w+ +(?:\.hidden )?(.+)", line):
                users[f"{number}{defined[1]}"].add(defined[2])
            elif heading := re.match(r"RELOCATION RECORDS FOR \[(.+)\]", line):
                section = f"{number}{heading[1]}"
            elif reference := re.fullmatch(r"\w{8,} R_\w+ +(.+?)(?:[-+]0x\w+)?", line):
                name = reference[1]
                users[f"{number}{name}" if name.startswith(".") else name].add(section)

    lines = defaultdict(list)
    for name, line in undefined.items():
        reached, pending = {name}, [name]
        while pending:
            fresh = users[pending.pop()] - reached
            reached |= fresh
            pending += fresh
        for symbol in reached.intersection(symbols):
            lines[symbol].append(line)
    if not lines:
        return Attribution(shared="\n".join(undefined.values()))
    return Attribution({symbol: "\n".join(found) for symbol, found in lines.items()})
