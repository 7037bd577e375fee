"""Makes mutants of a kernel mechanically, each with one change in one line."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from random import Random

_SWAPS = {
    "bound": {" < ": " <= ", " <= ": " < ", " > ": " >= ", " >= ": " > "},
    "operator": {
        " + ": " - ",
        " - ": " + ",
        " * ": " + ",
        " / ": " * ",
        " % ": " / ",
        " += ": " = ",
        " -= ": " += ",
        " == ": " != ",
        " != ": " == ",
        " && ": " || ",
        " || ": " && ",
        " >> ": " << ",
        "std::min": "std::max",
        "std::max": "std::min",
    },
}
_INDEX = re.compile(r"\[([^\[\]]+)\]")
_INTEGER = re.compile(r"(?<![\w.])(?<!e-)\d+(?![\w.])")
_FLOAT = re.compile(r"(?<![\w.])(\d+\.\d*(?:e-?\d+)?|\d+e-?\d+)(f?)")
_STATEMENT = re.compile(r"\s*((\+\+|--)?[\w:.*]+(\[.*\])?( ?[-+*/|&]?= |\(|\+\+|;).*;?|continue;)")


@dataclass(frozen=True)
class Mutation:
    kind: str
    line: int  # from 0
    text: str

    def applied_to(self, source: str) -> str:
        lines = source.split("\n")
        lines[self.line] = self.text
        return "\n".join(lines)


def _changes(line: str) -> Iterator[tuple[str, str]]:
    def replaced(found: re.Match[str], new: str) -> str:
        return line[: found.start()] + new + line[found.end() :]

    for kind, swaps in _SWAPS.items():
        for old, new in swaps.items():
            yield from ((kind, replaced(found, new)) for found in re.finditer(re.escape(old), line))
    for found in _INDEX.finditer(line):
        yield "index", replaced(found, f"[({found[1]}) + 1]")
    for found in _INTEGER.finditer(line):
        yield "constant", replaced(found, str(int(found[0]) + 1))
    for found in _FLOAT.finditer(line):
        yield "constant", replaced(found, f"{float(found[1]) * 2 or 1.0}{found[2]}")
    if _STATEMENT.fullmatch(line) and line.endswith(";") and line.count("(") == line.count(")"):
        yield "dropped", ";"


def mutations_of(source: str, seed: str) -> list[Mutation]:
    """All of them, in a random order."""
    found = [
        Mutation(kind, number, text)
        for number, line in enumerate(source.split("\n"))
        if not line.lstrip().startswith(("#", "//"))
        for kind, text in _changes(line.partition("//")[0].rstrip())
    ]
    Random(seed).shuffle(found)
    return found
