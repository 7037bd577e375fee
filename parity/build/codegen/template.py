"""Fills the files in templates/."""

import hashlib
import re
import textwrap
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from string import Template

from parity.core.model.case import Entry

_SYMBOL_MARK = "\0"
_BLOCK = re.compile(r"( *)\$\{(\w+)\}\n")


@cache
def _lines(name: str | Path) -> list[str]:
    return (Path(__file__).parent / "templates" / name).read_text("utf-8").splitlines(keepends=True)


def fill(name: str | Path, /, **values: str | Sequence[str]) -> str:
    """Fills a template. A placeholder alone on its line takes a list, and indents each item."""
    parts = []
    for line in _lines(name):
        if block := _BLOCK.fullmatch(line):
            parts += [textwrap.indent(text, block[1]) + "\n" for text in values[block[2]]]
        else:
            parts.append(Template(line).substitute(values))
    return "".join(parts)


def enclosed(expression: str) -> str:
    """Keeps a user's own line breaks, but not the indentation of the Python file."""
    text = "\n      ".join(line.strip() for line in expression.strip().splitlines())
    return text + "\n  " if "//" in text else text


def entry(
    template: str, title: str, includes: tuple[str, ...] = (), /, **values: str | Sequence[str]
) -> Entry:
    # A title is the user's text: a line break or a backslash must not reach the compiler.
    comment = re.sub(r"[^\w :.,=()\[\]-]", "_", title, flags=re.ASCII)
    code = fill(template, title=comment, symbol=_SYMBOL_MARK, **values)
    digest = hashlib.sha256(code.encode()).hexdigest()[:12]
    symbol = f"parity_{re.sub(r'[^A-Za-z0-9]+', '_', title).strip('_')[:80]}_{digest}"
    return Entry(symbol, code.replace(_SYMBOL_MARK, symbol, 1), includes)
