"""The pytest item of one case on one device."""

from __future__ import annotations

import os
import shlex
import sys
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

import pytest

from parity.core.model.declarations import Declaration
from parity.core.model.errors import CaseError
from parity.libtorch.traps.entries import workaround_of
from parity.report.terminal import describe

if TYPE_CHECKING:
    from parity.commands.pytest_run.checker import Checker


def failing(declared: Declaration, message: str) -> Declaration:
    """Returns a declaration whose test is an `error` with that message."""

    def load() -> NoReturn:
        raise CaseError(message)

    return replace(declared, load=load)


def short_path(path: Path) -> str:
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)


def place_of(declared: Declaration) -> str:
    return f"{short_path(declared.file)}:{declared.line}"


def empty_test(name: str) -> Callable[[], None]:
    """Returns the function that fixtures and plugins see in the place of a case."""

    def test() -> None:
        pass

    test.__name__ = test.__qualname__ = name
    return test


class ParityItem(pytest.Function):
    """It is a `Function` because pytest gives fixtures to those."""

    def __init__(
        self, *, checker: Checker, declared: Declaration, device: str, **rest: Any
    ) -> None:
        super().__init__(**rest)
        self.checker = checker
        self.declared = declared
        self.device = device
        self.number = 0  # among those that run
        self.had_fixtures = False  # of the user's, when it ran

    @cached_property
    def instance(self) -> Any:
        """The object on which the fixtures of a test class are called."""
        return self.parent.newinstance() if isinstance(self.parent, pytest.Class) else None

    def runtest(self) -> None:
        sys.last_traceback = None
        result, verdict = self.checker.check(self)
        if verdict.outcome == "skip":
            pytest.skip(verdict.reason)
        if verdict.outcome == "xfail":
            pytest.xfail(verdict.reason)
        if verdict.outcome == "fail":
            declared_at, rerun = place_of(self.declared), self._rerun_command()
            text = describe(
                result,
                declared_at=declared_at,
                rerun=rerun,
                reason=verdict.reason,
                workaround=workaround_of,
            )
            # With `--pdb`, the debugger opens where the original last raised, if it did.
            raise pytest.fail.Exception(text, pytrace=False).with_traceback(sys.last_traceback)

    def _rerun_command(self) -> str:
        command = ["pytest", f"{short_path(self.path)}::{self.nodeid.partition('::')[2]}"]
        if self.device != "cpu":
            command.append(f"--parity-device={self.device}")
        return shlex.join(command)

    def repr_failure(self, excinfo: pytest.ExceptionInfo[BaseException], style: Any = None) -> Any:
        if isinstance(excinfo.value, pytest.xfail.Exception):
            return str(excinfo.value)  # a traceback that nobody sees takes long to format
        return super().repr_failure(excinfo)

    def reportinfo(self) -> tuple[os.PathLike[str] | str, int, str]:
        line = self.declared.line - 1 if self.declared.file == self.path else 0
        return self.path, line, self.name
