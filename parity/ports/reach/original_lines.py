"""Finds the lines of the original that never ran, in the functions that did."""

from __future__ import annotations

import ast
import linecache
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from types import CodeType, FrameType
from typing import Any

from parity.core.model.observation import CONSTRUCTION
from parity.core.system.callers import is_users_file
from parity.ports.reach.own_lines import Line


def _statements_in(body: list[ast.stmt]) -> Iterator[ast.stmt]:
    """Those that do some work of this function. A block that ends in `raise` only refuses."""
    if body and isinstance(body[-1], ast.Raise):
        return
    for statement in body:
        if isinstance(statement, ast.If | ast.For | ast.While):
            yield from _statements_in(statement.body)
            yield from _statements_in(statement.orelse)
        elif isinstance(statement, ast.With | ast.Try):
            yield from _statements_in(statement.body)
        elif isinstance(statement, ast.Assign | ast.AugAssign | ast.Return) or (
            isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Call)
        ):
            yield statement


@cache
def _statements_by_function(file: str) -> dict[int, list[range]]:
    """The lines of each statement, by the first line of its function."""
    try:
        tree = ast.parse("".join(linecache.getlines(file)))
    except SyntaxError:  # it has been edited since it was imported
        return {}
    return {
        min([node.lineno, *(each.lineno for each in node.decorator_list)]): [
            range(statement.lineno, (statement.end_lineno or statement.lineno) + 1)
            for statement in _statements_in(node.body)
        ]
        for node in ast.walk(tree)
        if isinstance(node, ast.FunctionDef)
    }


class OriginalLines:
    def __init__(self) -> None:
        self._run: dict[CodeType, set[int]] = defaultdict(set)
        self.has_watched = False

    def _on_call(self, frame: FrameType, *_: Any) -> Callable[..., Any] | None:
        code = frame.f_code
        if code.co_name.startswith("<") or not is_users_file(code.co_filename):
            return None
        lines = self._run[code]

        def on_line(frame: FrameType, *_: Any) -> Callable[..., Any]:
            lines.add(frame.f_lineno)
            return on_line

        return on_line

    @contextmanager
    def watching(self, step: int) -> Iterator[None]:
        """A constructor's branches follow from its options, which no input changes."""
        self.has_watched, earlier = True, sys.gettrace()
        sys.settrace(earlier if step == CONSTRUCTION else self._on_call)
        try:
            yield
        finally:
            sys.settrace(earlier)

    def unreached(self) -> list[Line]:
        return sorted(
            Line(Path(code.co_filename), lines[0])
            for code, run in self._run.items()
            for lines in _statements_by_function(code.co_filename).get(code.co_firstlineno, ())
            if run.isdisjoint(lines)
        )
