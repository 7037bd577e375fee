"""Tells which addresses of a traced build lie in the user's own files, and at which lines."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from parity.core.model.case import Case
from parity.core.model.reach import Followed
from parity.core.system.source_lines import own_lines_of_each

_OF_OTHERS = {"third_party", "thirdparty", "3rdparty", "vendor", "extern", "external", "_deps"}


class Line(NamedTuple):
    file: Path
    number: int

    def __str__(self) -> str:
        return f"{self.file}:{self.number}"


class OwnLines:
    """A file is the user's if it lies under the test's folder, or under that of a listed file."""

    def __init__(self, case: Case, followed: Followed) -> None:
        assert case.port
        project, self.followed = case.project, followed
        files = *project.files, *project.cuda_files, *followed.sources
        self._folders = {case.port.folder.resolve(), *(file.parent for file in files)}
        if project.target:
            self._folders.add(project.target.source_folder)
        self._known: dict[int, Line | None] = {}

    def _is_own(self, file: Path) -> bool:
        inside = (file.relative_to(each) for each in self._folders if file.is_relative_to(each))
        return any(not {*_OF_OTHERS, "site-packages"} & {*path.parts} for path in inside)

    def _line(self, stack: tuple[str, ...]) -> Line | None:
        file, _, number = stack[0].rpartition(":") if stack else ("", "", "")
        return Line(Path(file), int(number)) if file and self._is_own(Path(file)) else None

    def at(self, addresses: Iterable[int]) -> dict[int, Line]:
        """Leaves out the addresses that are not the user's, and keeps the order of the others."""
        wanted = list(addresses)
        if new := [address for address in wanted if address not in self._known]:
            libraries, places = self.followed.libraries, map(Followed.place_of, new)
            stacks = own_lines_of_each([[(libraries[number], at)] for number, at in places])
            lines = {stack: self._line(stack) for stack in set(stacks)}
            self._known.update(zip(new, map(lines.get, stacks), strict=True))
        return {address: line for address in wanted if (line := self._known[address])}
