"""The traced build, in which the user's code tells cpp/tracer/ of each number that it stores."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from parity.build.compiler.cache import key_of
from parity.build.compiler.cmake_build import CMakeBuild
from parity.build.compiler.cmake_inputs import Reply, words_of
from parity.build.compiler.objects import Job
from parity.core.model.case import Project, Target
from parity.core.system.toolchain import Toolchain

# Given to the linker, -fsanitize=thread would bring the library that our hooks stand in for.
LINKER_FLAGS = [
    *(f"-Wl,--wrap={name}" for name in ("free", "realloc", "memcpy", "memmove", "memset")),
    "-Wl,--allow-multiple-definition",  # a target's traced objects come before its own
]
_HOOKS = ("-fsanitize=thread", "-fsanitize-coverage=trace-pc,trace-cmp")
# Without optimisation, each store keeps its own line and each helper its caller.
_FLAGS = (*_HOOKS, "-O0", "-g1", "-gdwarf-4", "-fno-lto", "-w")
# clang would hide the read in `sum[i] += x`, by which a sum that grows is known.
# It would also leave a block without a hook if others tell whether it ran.
_CLANG_FLAGS = ("-mllvm", "-tsan-instrument-read-before-write", "-fsanitize-coverage=no-prune")
_IN_THE_WAY = re.compile(r"-(f(no-)?sanitize.*|Werror.*|fPI[CE]|fpi[ce]|Winvalid-pch)")


def traced(project: Project, toolchain: Toolchain) -> Project:
    kept = (flag for flag in project.cflags if not _IN_THE_WAY.fullmatch(flag))
    return replace(project, cflags=(*kept, *_FLAGS, *(_CLANG_FLAGS if toolchain.is_clang else ())))


def traced_job(job: Job, toolchain: Toolchain) -> Job:
    """The same compile with the hooks. A precompiled header for it would serve only once."""
    return replace(
        job,
        label=f"{job.label} to find the line",
        project=traced(job.project, toolchain),
        uses_prelude=False,
    )


def tracer_job(toolchain: Toolchain) -> Job:
    files = sorted((toolchain.runtime / "tracer").glob("*.cpp"))
    text = "".join(f'#include "{file}"\n' for file in files)
    project = Project(cflags=("-O2",), libtorch=False)
    return Job("tracer", key_of("tracer", toolchain.identity, text), text, project)


def _flags_of(group: Reply) -> tuple[str, ...]:
    return (
        *(f"-I{each['path']}" for each in group.get("includes", ())),
        *(f"-D{each['define']}" for each in group.get("defines", ())),
        *words_of(group.get("compileCommandFragments", ())),
    )


class TracedTarget:
    """The sources of a CMake target and of the libraries that are built for it.

    They are compiled here, with CMake's flags, so the user's build folder stays as it is.
    """

    def __init__(self, target: Target) -> None:
        self._target = target
        self._libraries = CMakeBuild(target.build_folder).libraries_for(target.name)

    def _sources(self) -> Iterator[tuple[Path, Reply]]:
        for library in self._libraries:
            for source in library["sources"]:
                if "compileGroupIndex" in source and "cmake_pch" not in source["path"]:
                    group = library["compileGroups"][source["compileGroupIndex"]]
                    if group["language"] in ("C", "CXX"):
                        yield self._target.source_folder / source["path"], group

    def jobs(self, toolchain: Toolchain) -> list[Job]:
        jobs: dict[Path, Job] = {}
        for file, group in self._sources():
            project = Project(cflags=_flags_of(group), libtorch=False)
            key = key_of("traced source", toolchain.identity, file, project.cflags)
            job = Job(
                file.name, key, f'#include "{file}"\n', project, is_c=group["language"] == "C"
            )
            jobs.setdefault(file, traced_job(job, toolchain))
        return list(jobs.values())
