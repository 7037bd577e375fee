"""Reads from C++ text which files it asks for, without running the preprocessor.

Conditions and comments are not evaluated, so more is found than a compiler would act on.
"""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

_NAME = r'"[^"\n]+"|<[^<>\n]+>'
_DIRECTIVE = re.compile(r"#[ \t]*(include_next|include|import|embed|if|elif|define)\b[ \t]*(.*)")
_DEFINITION = re.compile(r"(\w+)[ \t]+(.*)")
_PROBE = re.compile(rf"__has_(?:include|include_next|embed)\s*\(\s*({_NAME}|\w+\s*\(?)")
# A library often wraps `__has_include` in a macro of its own.
_WRAPPED_PROBE = re.compile(rf"\(\s*({_NAME})\s*\)")
_JOINT_OF_STRINGS = re.compile(r'(?<!\\)"\s*"')
_ASSEMBLER_DIRECTIVE = re.compile(
    r'\.(?:incbin\b|include(?=(?:\s|\\t)+\\?"))(?:\s|\\t)*(?:\\?"(.*?)\\?")?', re.IGNORECASE
)


@dataclass
class Directives:
    """What one file asks for. Each name is spelled as there: `"a.h"`, `<a.h>` or a macro."""

    includes: set[str] = field(default_factory=set)
    probes: set[str] = field(default_factory=set)  # of `__has_include`, `#embed` and the like
    macros: list[tuple[str, str]] = field(default_factory=list)
    assembles_files: bool = False


def text_at(path: str) -> str:
    """Returns the text of a file, or nothing if it cannot be read."""
    try:
        return os.fsdecode(Path(path).read_bytes())
    except OSError:
        return ""


def _first_token(text: str) -> str:
    found = re.match(rf"{_NAME}|\w+\s*\(?", text)
    return found[0].strip() if found else ""


def directives_in(text: str) -> Directives:
    text = text.replace("\\\r\n", "").replace("\\\n", "")
    found = Directives(assembles_files=".incbin" in text.lower() or ".include " in text)
    for kind, rest in _DIRECTIVE.findall(text):
        if kind == "embed":
            found.probes.add(_first_token(rest))
        elif kind == "define":
            if definition := _DEFINITION.match(rest):
                found.macros.append((definition[1], _first_token(definition[2])))
            # The argument of a wrapper is a parameter, and is found where the wrapper is used.
            found.probes.update(filter(is_literal, _PROBE.findall(rest)))
        elif kind in ("if", "elif"):
            found.probes.update(name.strip() for name in _PROBE.findall(rest))
            found.probes.update(_WRAPPED_PROBE.findall(rest))
        else:
            found.includes.add(_first_token(rest))
    return found


def directives_of_flags(flags: Iterable[str]) -> Directives:
    """Reads each `-DNAME=value` as the `#define` that it stands for."""
    definitions = re.findall(r"^-D\n?(\w+)=(.*)", "\n".join(flags), re.MULTILINE)
    return directives_in("".join(f"#define {name} {value}\n" for name, value in definitions))


def is_literal(name: str) -> bool:
    return name.startswith(('"', "<"))


class Macros:
    """Every definition of each macro, whichever of them was in force."""

    def __init__(self, files: Iterable[Directives]) -> None:
        self._values: dict[str, set[str]] = defaultdict(set)
        for file in files:
            for macro, value in file.macros:
                self._values[macro].add(value)

    def expansions(self, name: str) -> set[str]:
        """Returns all that `name` may expand to. A call of a macro stays as `MACRO(`."""
        reached, pending = {name}, [name]
        while pending:
            fresh = self._values.get(pending.pop(), set()) - reached
            reached |= fresh
            pending += fresh
        return reached


def assembled_names(code: str) -> list[str]:
    """Returns the file of each `.incbin` and `.include`, or "" where no literal names it."""
    code = re.sub(r"^# \d+ .*", "", code, flags=re.MULTILINE)
    return _ASSEMBLER_DIRECTIVE.findall(_JOINT_OF_STRINGS.sub("", code))
