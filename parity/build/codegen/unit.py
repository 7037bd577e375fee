"""Whole C++ files: entries behind the user's own code, and the table that lists them."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from parity.build.codegen.sources import INCLUDE, text_of
from parity.build.codegen.template import fill
from parity.core.model.case import Entry, Project

_SOURCE_SUFFIXES = {".cpp", ".cc", ".cxx", ".c++", ".cp"}
_ONLY_IN_CPP = re.compile(r"\b(__cplusplus|namespace|template|class)\b|::|#\s*include\s*<\w+>")
STRING_OR_COMMENT = re.compile(r'"(?:\\.|[^"\\\n])*"|//[^\n]*|/\*.*?\*/', re.DOTALL)


@dataclass(frozen=True)
class Unit:
    text: str
    lines: dict[str, range]  # of each entry, by symbol


def is_c(file: Path, project: Project) -> bool:
    return file.suffix == ".c" and not project.libtorch


def _declares_c(project: Project) -> bool:
    names = INCLUDE.findall(project.inline_source)
    headers = [folder / name for name in names for folder in project.include_dirs]
    return any(
        re.search(r'extern\s*"C"', text)
        for text in (project.inline_source, text_of(headers, project))
    )


def included_files(project: Project) -> list[Path]:
    """Returns the headers, or with none the sources, since nothing else declares their code."""
    headers = [
        file
        for file in project.files
        if file.suffix.lower() not in _SOURCE_SUFFIXES and not is_c(file, project)
    ]
    if headers or not project.inline_source:
        return headers or list(project.files)
    # `cpp_source` may declare what the sources define. For C, it has to say so.
    return [] if _declares_c(project) else [file for file in project.files if is_c(file, project)]


def flags_of_c(project: Project) -> list[str]:
    return [flag for flag in project.cflags if not re.match(r"-std=\w+\+\+", flag)]


def flags_of_cpp(project: Project) -> list[str]:
    own = [flag for flag in project.cflags if not re.match(r"-std=(c|gnu)\d", flag)]
    # C that is included for lack of a header converts `void*` as it likes.
    if any(is_c(file, project) for file in included_files(project)):
        return ["-fpermissive", *own]
    return own


def _inclusion(file: Path, project: Project) -> list[str]:
    line = f'#include "{file}"'
    code = "" if project.libtorch else STRING_OR_COMMENT.sub("", file.read_text(errors="replace"))
    has_cpp = any(each.suffix.lower() in _SOURCE_SUFFIXES for each in project.files)
    is_own = is_c(file.with_suffix(".c"), project) and file.with_suffix(".c") in project.files
    has_c = any(is_c(each, project) for each in project.files)
    if project.libtorch or _ONLY_IN_CPP.search(code) or not (is_own or (has_c and not has_cpp)):
        return [line]
    return ["#define restrict __restrict", 'extern "C" {', line, "}", "#undef restrict"]


def separate_sources(project: Project) -> list[Path]:
    return [file for file in project.files if file not in included_files(project)]


def _is_unclosed(entry: Entry) -> bool:
    code = STRING_OR_COMMENT.sub("", entry.code)
    unmatched = any(code.count(left) != code.count(right) for left, right in ("{}", "()", "[]"))
    return unmatched or '"' in code or "/*" in code


def render_unit(project: Project, entries: Iterable[Entry]) -> Unit:
    # An open bracket spoils what follows it, so such entries go last.
    ordered = sorted(entries, key=_is_unclosed)
    user_code = [line for file in included_files(project) for line in _inclusion(file, project)]
    if project.inline_source:
        user_code += ["", project.inline_source.strip()]
    headers = sorted({header for entry in ordered for header in entry.includes})
    user_code += [f"#include <{header}>" for header in headers]
    text = fill("unit.cpp", user_code=[*user_code, ""], entries=[entry.code for entry in ordered])

    # Counted from the end, where only the template's closing line follows the entries.
    lines = {}
    end = text.count("\n") + 2
    start = end - 2
    for entry in reversed(ordered):
        start -= entry.code.count("\n") + 1
        lines[entry.symbol] = range(start, end)
        end = start
    return Unit(text, lines)


def render_table(symbols: Sequence[str]) -> str:
    return fill(
        "table.cpp",
        declarations=[f"parity::Value {symbol}(parity::Call&);" for symbol in symbols],
        names=[f'"{symbol}",' for symbol in symbols],
        functions=[f"{symbol}," for symbol in symbols],
    )
