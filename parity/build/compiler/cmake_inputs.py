"""The files that decide each product of a user's CMake build, with those that it does not list."""

from __future__ import annotations

import re
import shlex
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from parity.build.compiler.cmake_rules import COMPILED, Rules
from parity.build.compiler.directives import (
    Macros,
    assembled_names,
    directives_in,
    is_literal,
    text_at,
)
from parity.build.compiler.installed import is_installed
from parity.build.compiler.search_path import SearchPath, folders_of_flags
from parity.core.system.files import SOURCES

Reply = dict[str, Any]  # of CMake's file API


def words_of(fragments: Iterable[Reply]) -> list[str]:
    return [word for each in fragments for word in shlex.split(each["fragment"])]


def _names_asked_for(file: str) -> set[str]:
    text = text_at(file)
    directives = directives_in(text)
    macros = Macros([directives])
    asked = directives.includes | directives.probes
    names = {name for each in asked for name in macros.expansions(each) if is_literal(name)}
    if directives.assembles_files:
        names.update(f'"{name}"' for name in assembled_names(text) if name)
    return names


class TargetInputs:
    """The inputs of some targets, as they are at one moment."""

    def __init__(self, source_folder: Path, build_folder: Path, targets: Sequence[Reply]) -> None:
        self._made = () if source_folder == build_folder else (f"{build_folder}/",)
        self._folders_of_source: dict[str, list[str]] = defaultdict(list)
        for target in targets:
            for group in target.get("compileGroups", ()):
                folders = [each["path"] for each in group.get("includes", ())]
                folders += folders_of_flags(words_of(group.get("compileCommandFragments", ())))
                for index in group["sourceIndexes"]:
                    source = source_folder / target["sources"][index]["path"]
                    self._folders_of_source[str(source)] += folders
        folders_used = {folder for each in self._folders_of_source.values() for folder in each}
        self._of_torch = tuple(f"{at}/" for at in folders_used if Path(at, "torch/csrc").is_dir())
        self._names_asked_for = cache(_names_asked_for)
        self._is_file = cache(lambda path: Path(path).is_file())
        self._is_own = cache(self._is_of_the_user)
        self._reachable = cache(self._reachable_from)

    def _is_of_the_user(self, file: str) -> bool:
        return not (file.startswith(self._of_torch) or is_installed(file))

    def _reachable_from(self, file: str, search: SearchPath) -> set[str]:
        """Returns every file that one of its directives could lead to."""
        beside = str(Path(file).parent)
        names = self._names_asked_for(file)
        paths = (path for name in names for path in search.candidates(name, beside))
        return set(filter(self._is_file, paths))

    def _of_object(self, listed: set[str]) -> set[str]:
        sources = sorted(listed & self._folders_of_source.keys())
        search = SearchPath(tuple(at for file in sources for at in self._folders_of_source[file]))
        return listed.union(
            *(self._reachable(file, search) for file in listed if self._is_own(file))
        )

    def of_products(self, rules: Rules) -> Rules:
        """Adds to each object the headers that may hide another, and those that it probes.

        Of other products, only the inputs that the build does not write are kept.
        """
        inputs = {}
        for product, listed in rules.items():
            if product.endswith(COMPILED):
                inputs[product] = self._of_object(listed)
            else:
                inputs[product] = {path for path in listed if not path.startswith(self._made)}
        return inputs

    def of_configuration(self, cmake_files: Reply) -> set[str]:
        """Returns the files that CMake read, and those that a `file(GLOB)` might now take in."""
        root = Path(cmake_files["paths"]["source"])
        listed = (str(root / each["path"]) for each in cmake_files["inputs"])
        files = {path for path in listed if not path.startswith(self._made)}
        own = (path for path in files if path.endswith(("CMakeLists.txt", ".cmake")))
        texts = (
            text_at(path) for path in own if path.startswith(f"{root}/") and self._is_own(path)
        )
        if any(re.search(r"\bGLOB|aux_source_directory", text) for text in texts):
            sources = self._folders_of_source.keys()
            folders = {Path(path).parent for path in sources if not path.startswith(self._made)}
            beside = (path for folder in folders for path in folder.glob("*"))
            files |= {str(path) for path in beside if path.suffix in SOURCES} - sources
        return files
