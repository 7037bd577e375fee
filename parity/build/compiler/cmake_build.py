"""A user's own CMake build folder: building a target in it, and asking its file API."""

from __future__ import annotations

import difflib
import json
import re
import shlex
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import filelock

from parity.build.compiler.diagnostics import last_lines
from parity.build.compiler.progress import Progress
from parity.core.model.errors import TargetError
from parity.core.system.machine import parallel_compiles
from parity.core.system.processes import Processes

_PROBES = Path(__file__).with_name("probes.cmake")
_CLIENT = "client-torch-parity"
_COMPLAINT = re.compile(r"\berror\b|undefined reference|^CMake Error", re.IGNORECASE)
_SHOWN_LINES = 8

Reply = dict[str, Any]


def _complaints(output: str) -> str:
    lines = output.splitlines()
    first = next(
        (n for n, line in enumerate(lines) if len(line) < 600 and _COMPLAINT.search(line)), None
    )
    return last_lines(output) if first is None else "\n".join(lines[first:][:_SHOWN_LINES])


def _write_if_changed(path: Path, text: str) -> None:
    """A newer file would make CMake configure again."""
    if not (path.exists() and path.read_text() == text):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)


class CMakeBuild:
    def __init__(self, folder: Path) -> None:
        if not (cache := folder / "CMakeCache.txt").is_file():
            example = shlex.join(["cmake", "-S", str(folder.parent), "-B", str(folder)])
            raise TargetError(
                f"{folder} is no build folder of CMake. Configure it first, as with `{example}`."
            )
        self.folder, self._ours = folder, folder / ".cmake" / "torch-parity"
        entries = re.findall(
            r"^([^#/\n][^:\n]*):\w+=(.*)$", cache.read_text(errors="replace"), re.M
        )
        self._cache: dict[str, str] = dict(entries)
        self.source_folder = Path(self._cache.get("CMAKE_HOME_DIRECTORY", ""))
        if not (
            program := shutil.which(self._cache.get("CMAKE_COMMAND", "")) or shutil.which("cmake")
        ):
            raise TargetError(f"The cmake that configured {folder} was not found.")
        self._program = program

    def _run(self, failure: str, arguments: Sequence[str]) -> None:
        processes = Processes()
        try:
            status, output = processes.run([self._program, *arguments], cwd=self.folder)
        finally:
            processes.stop()
        if status:
            raise TargetError(f"{failure}:\n{_complaints(output)}")

    def _read(self, name: str) -> Reply:
        reply: Reply = json.loads((self.folder / ".cmake/api/v1/reply" / name).read_bytes())
        return reply

    def _configuration(self) -> Reply:
        """The first of several. It is empty before our first query."""
        index = max((self.folder / ".cmake/api/v1/reply").glob("index-*.json"), default=None)
        ours = self._read(index.name)["reply"].get(_CLIENT) if index else None
        return self._read(ours["codemodel-v2"]["jsonFile"])["configurations"][0] if ours else {}

    def target(self, name: str) -> Reply | None:
        listed = self._configuration().get("targets", ())
        return next((self._read(each["jsonFile"]) for each in listed if each["name"] == name), None)

    def _add_probe(self, probe: str, target: str) -> None:
        variable = f"CMAKE_PROJECT_{self._cache.get('CMAKE_PROJECT_NAME')}_INCLUDE"
        hook, listed = self._ours / _PROBES.name, self._ours / "targets.cmake"
        if self._cache.get(variable, str(hook)) != str(hook):
            raise TargetError(
                f"torch-parity needs {variable}, which {self.folder} has set already."
            )
        known = set(listed.read_text().splitlines()) if listed.exists() else set()
        _write_if_changed(
            listed, "\n".join(sorted({*known, f"parity_probe({probe} {target})"})) + "\n"
        )
        _write_if_changed(hook, _PROBES.read_text())
        for source in ("probe.c", "probe.cpp"):
            _write_if_changed(self._ours / source, "typedef int parity_probe;\n")
        _write_if_changed(self.folder / ".cmake/api/v1/query" / _CLIENT / "codemodel-v2", "")
        if not (variable in self._cache and self.target(probe)):
            self._run(
                f"CMake cannot configure {self.folder}", [f"-D{variable}:FILEPATH={hook}", "."]
            )

    def _no_library(self, target: str) -> TargetError:
        if own := self.target(target):
            kind = own["type"].lower().replace("_", " ")
            return TargetError(
                f"The target {target} is of the type {kind}, which nothing can link. "
                "Move the code to check into a static or shared library."
            )
        names = [each["name"] for each in self._configuration().get("targets", ())]
        names = [name for name in names if not name.startswith("parity_")]
        close = difflib.get_close_matches(target, names, 1)
        hint = f"Is it {close[0]}?" if close else f"It has: {', '.join(names[:10]) or 'none'}."
        return TargetError(f"{self.folder} has no target {target}. {hint}")

    def build(self, target: str, progress: Progress) -> Reply:
        """Builds it with all that it links. The reply is about a library that uses it."""
        if not re.fullmatch(r"[\w.+:-]+", target, re.ASCII):
            raise TargetError(f"{target!r} cannot be the name of a CMake target.")
        probe = f"parity_probe_{target.replace(':', '-')}"
        try:
            self._ours.mkdir(parents=True, exist_ok=True)
            with filelock.FileLock(self._ours / "lock"), progress.task(f"building {target}"):
                self._add_probe(probe, target)
                if self.target(probe):
                    options = ["--config", name] if (name := self._configuration()["name"]) else []
                    options += ["--parallel", str(parallel_compiles())]
                    self._run(
                        f"{target} does not build", ["--build", ".", "--target", probe, *options]
                    )
                # Building may have configured it again.
                if not (reply := self.target(probe)):
                    raise self._no_library(target)
        except OSError as error:
            raise TargetError(f"{self.folder} cannot be used: {error}.") from error
        return reply
