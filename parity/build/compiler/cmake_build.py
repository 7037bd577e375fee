"""A user's own CMake build folder: building a target in it, and asking its file API."""

from __future__ import annotations

import difflib
import json
import re
import shlex
import shutil
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

import filelock

from parity.build.compiler.cmake_inputs import Reply, TargetInputs
from parity.build.compiler.cmake_ledger import TargetLedger
from parity.build.compiler.cmake_rules import Rules, make_rules, ninja_rules
from parity.build.compiler.diagnostics import last_lines
from parity.build.compiler.objects import CCACHE_SETTINGS
from parity.build.compiler.progress import Progress
from parity.core.model.errors import TargetError
from parity.core.system.machine import parallel_compiles
from parity.core.system.processes import Processes

_PROBES = Path(__file__).with_name("probes.cmake")
_CLIENT = "client-torch-parity"
_COMPLAINT = re.compile(r"\berror\b|undefined reference|^CMake Error", re.IGNORECASE)
_SHOWN_LINES = 8
_QUERIES = ("codemodel-v2", "cmakeFiles-v1")


def _complaints(output: str) -> str:
    lines = output.splitlines()
    first = next(
        (n for n, line in enumerate(lines) if len(line) < 600 and _COMPLAINT.search(line)), None
    )
    return last_lines(output) if first is None else "\n".join(lines[first:][:_SHOWN_LINES])


def _probe_of(target: str) -> str:
    return f"parity_probe_{target.replace(':', '-')}"


def _compiled_by(target: Reply) -> set[str]:
    return {each["path"] for each in target.get("sources", ()) if "compileGroupIndex" in each}


def _write_if_changed(path: Path, text: str) -> None:
    """Leaves an equal file alone, since a newer one would make CMake configure again."""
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
        # The build folder as CMake's own files spell it, which may be through a link.
        self._top = Path(self._cache.get("CMAKE_CACHEFILE_DIR", folder))
        if self._top.resolve() != folder.resolve():
            self._top = folder
        if not (
            program := shutil.which(self._cache.get("CMAKE_COMMAND", "")) or shutil.which("cmake")
        ):
            raise TargetError(f"The cmake that configured {folder} was not found.")
        self._program = program

    def _run(
        self, failure: str, arguments: Sequence[str], settings: Mapping[str, str] | None = None
    ) -> None:
        processes = Processes()
        try:
            status, output = processes.run(
                [self._program, *arguments], cwd=self.folder, settings=settings
            )
        finally:
            processes.stop()
        if status:
            raise TargetError(f"{failure}:\n{_complaints(output)}")

    def _read(self, name: str) -> Reply:
        reply: Reply = json.loads((self.folder / ".cmake/api/v1/reply" / name).read_bytes())
        return reply

    def _index(self) -> Path | None:
        """Returns the index of the replies, which CMake writes each time that it has configured."""
        return max((self.folder / ".cmake/api/v1/reply").glob("index-*.json"), default=None)

    def _answer(self, query: str) -> Reply:
        """Returns the reply to one of our queries, which is empty until CMake has seen it."""
        index = self._index()
        ours = self._read(index.name)["reply"].get(_CLIENT, {}) if index else {}
        return self._read(ours[query]["jsonFile"]) if query in ours else {}

    def _configuration(self) -> Reply:
        """Returns the first of the build's configurations."""
        model = self._answer("codemodel-v2")
        return model["configurations"][0] if model else {}

    def target(self, name: str) -> Reply | None:
        listed = self._configuration().get("targets", ())
        return next((self._read(each["jsonFile"]) for each in listed if each["name"] == name), None)

    def objects_of(self, probe: Reply) -> list[Path]:
        """Returns the objects of the sources that a target leaves to its users to compile.

        A public source is in its library too, and a second copy would register its operators twice.
        """
        others = self._targets_for(probe["name"])[1:]
        libraries = (each for each in others if each["type"].endswith("_LIBRARY"))
        lent = _compiled_by(probe).difference(*map(_compiled_by, libraries))
        names = {f"{Path(source).name}.o" for source in lent}
        listed = self._ours / f"{probe['name']}-{self._configuration()['name']}.objects"
        paths = (self.folder / line for line in listed.read_text().splitlines())
        return [path.resolve() for path in paths if path.name in names]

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
        for query in _QUERIES:
            _write_if_changed(self.folder / ".cmake/api/v1/query" / _CLIENT / query, "")
        if not (variable in self._cache and self.target(probe) and self._answer("cmakeFiles-v1")):
            self._configure(f"-D{variable}:FILEPATH={hook}")

    def _configure(self, *settings: str) -> None:
        self._run(f"CMake cannot configure {self.folder}", [*settings, "."])

    def _targets_for(self, probe: str) -> list[Reply]:
        """Returns the probe, followed by every target that is built for it."""
        listed = self._configuration()["targets"]
        files = {each["id"]: each["jsonFile"] for each in listed}
        pending = [each["id"] for each in listed if each["name"] == probe]
        targets = []
        while pending:
            if file := files.pop(pending.pop(), None):
                targets.append(self._read(file))
                pending += [each["id"] for each in targets[-1].get("dependencies", ())]
        return targets

    def libraries_for(self, target: str) -> list[Reply]:
        """Returns the libraries that `build` has built for a target, itself among them."""
        built = self._targets_for(_probe_of(target))[1:]
        return [each for each in built if each["type"].endswith("_LIBRARY")]

    def _configuration_rule(self, probe: str) -> Rules:
        inputs = TargetInputs(self.source_folder, self._top, self._targets_for(probe))
        return {str(self._index()): inputs.of_configuration(self._answer("cmakeFiles-v1"))}

    def _product_rules(self, probe: str) -> Rules:
        top, targets = self._top, self._targets_for(probe)
        if not targets:
            return {}
        if "Ninja" in self._cache.get("CMAKE_GENERATOR", ""):
            goal = top / targets[0]["artifacts"][0]["path"]
            rules = ninja_rules(top, self._cache["CMAKE_MAKE_PROGRAM"], str(goal))
        else:
            folders = (top / t["paths"]["build"] / f"CMakeFiles/{t['name']}.dir" for t in targets)
            rules = make_rules(top, folders)
        # What is stale gets deleted, which is not ours to do outside the build folder.
        inside = {product: rules[product] for product in rules if product.startswith(f"{top}/")}
        return TargetInputs(self.source_folder, top, targets).of_products(inside)

    def _configure_if_stale(self, probe: str, ledger: TargetLedger) -> None:
        started, rule = time.time_ns(), self._configuration_rule(probe)
        if ledger.stale(rule):
            self._configure()
            rule = self._configuration_rule(probe)
        if not ledger.knows(rule):
            ledger.record(rule, started)

    def _build_probe(self, probe: str, target: str, ledger: TargetLedger) -> None:
        """Builds it, after deleting the stale products that the build tool would take as built."""
        started, rules = time.time_ns(), self._product_rules(probe)
        stale = ledger.stale(rules)
        for product in stale:
            Path(product).unlink()
        options = ["--config", name] if (name := self._configuration()["name"]) else []
        options += ["--parallel", str(parallel_compiles())]
        self._run(
            f"{target} does not build",
            ["--build", ".", "--target", probe, *options],
            CCACHE_SETTINGS if stale else None,
        )
        if not ledger.knows(rules):
            ledger.record(self._product_rules(probe), started)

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
        """Builds the target with all that it links. Returns the reply on a library that uses it."""
        if not re.fullmatch(r"[\w.+:-]+", target, re.ASCII):
            raise TargetError(f"{target!r} cannot be the name of a CMake target.")
        probe = _probe_of(target)
        try:
            self._ours.mkdir(parents=True, exist_ok=True)
            with filelock.FileLock(self._ours / "lock"), progress.task(f"building {target}"):
                self._add_probe(probe, target)
                ledger = TargetLedger(self._ours / f"{probe}.json", self._top)
                if self.target(probe):
                    self._configure_if_stale(probe, ledger)
                if self.target(probe):
                    self._build_probe(probe, target, ledger)
                # Building may have configured it again.
                if not (reply := self.target(probe)):
                    raise self._no_library(target)
        except OSError as error:
            raise TargetError(f"{self.folder} cannot be used: {error}.") from error
        return reply
