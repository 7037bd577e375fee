"""Turns what CMake says of a target into the settings of a project."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from parity.build.compiler.cmake_build import CMakeBuild
from parity.build.compiler.cmake_inputs import Reply, words_of
from parity.build.compiler.progress import Progress
from parity.core.model.case import Project, Target
from parity.core.model.errors import TargetError
from parity.core.system.toolchain import Toolchain

_VERSION = Path("torch/csrc/api/include/torch/version.h")
_PROBE_SOURCE = re.compile(r"\.cmake/torch-parity/probe\.c(pp)?$")
# They change no layout and no result, but would slow our own code down, or fail or hide it.
_LEFT_OUT = re.compile(
    r"-(O[0-3sgz]?|g.*|W(?![pla],).*|pedantic.*|fPI[CE]|flto.*|fvisibility.*|std=.*)"
)
# Every extension links these from Python's own torch.
_OF_TORCH = re.compile(r"(^|[/,])lib(torch|torch_cpu|c10|kineto)\.(so|a)\b")


def _version_in(include: Path) -> list[str]:
    return re.findall(r"#define TORCH_VERSION_[MP]\w+ (\d+)", (include / _VERSION).read_text())


def _own_folders(folders: Iterable[Path], target: str, toolchain: Toolchain) -> Iterator[Path]:
    """Yields the folders that are not torch's, and refuses those of another torch."""
    for folder in folders:
        if (folder / _VERSION).is_file():
            theirs, ours = (".".join(_version_in(at)) for at in (folder, toolchain.torch_include))
            if theirs != ours:
                raise TargetError(
                    f"{target} is built against libtorch {theirs} in {folder.parent}, but Python "
                    f"has torch {ours}. Configure it with "
                    f"-DTorch_DIR={toolchain.torch_include.parent}/share/cmake/Torch."
                )
        elif not (folder / "torch" / "torch.h").is_file():
            yield folder


def _standard(groups: Iterable[Reply]) -> list[str]:
    """Returns the flag for the target's C++ standard, if that is newer than ours."""
    words = [
        word for group in groups for word in words_of(group.get("compileCommandFragments", ()))
    ]
    found = (re.fullmatch(r"-std=\w+\+\+(2[3-9b-z])", word) for word in words)
    return sorted(match[0] for match in found if match)[-1:]


def _own_group(probe: Reply) -> Reply:
    """Returns how the probe's own file is compiled. Its target may have given it others."""
    own = next(each for each in probe["sources"] if _PROBE_SOURCE.search(each["path"]))
    group: Reply = probe["compileGroups"][own["compileGroupIndex"]]
    return group


def _flags_of(group: Reply) -> list[str]:
    """CMake's precompiled header fits only its own flags, so its headers are included as text."""
    fragments = group.get("compileCommandFragments", ())
    flags = words_of(each for each in fragments if "cmake_pch" not in each["fragment"])
    for each in group.get("precompileHeaders", ()):
        flags += ["-include", each["header"].strip('<>"')]
    return flags


def _linked(probe: Reply, build: CMakeBuild) -> Iterator[str | Path]:
    sources = (source["path"] for source in probe["sources"])
    given = ((build.source_folder / path).resolve() for path in sources if path.endswith(".o"))
    yield from dict.fromkeys([*given, *build.objects_of(probe)])
    words = iter(words_of(probe["link"].get("commandFragments", ())))
    for word in words:
        if word == "-Xlinker":
            word = f"-Wl,{next(words)}"
        if not (_OF_TORCH.search(word) or _LEFT_OUT.fullmatch(word) or word == "-shared"):
            yield word if word.startswith("-") else build.folder / word


def with_target(
    project: Project, folder: Path, name: str, toolchain: Toolchain, progress: Progress
) -> Project:
    """Builds the target and adds its settings. The project's own come last, and so win."""
    build = CMakeBuild(folder)
    try:
        probe = build.build(name, progress)
    except TargetError as error:
        error.folders = (build.source_folder,)
        raise
    as_used = _own_group(probe)
    # A private definition may change a layout too. An alias or an interface has no reply.
    own = (build.target(name) or {}).get("compileGroups", ())
    groups = [as_used, *(group for group in own if group["language"] in ("C", "CXX"))]
    folders = (Path(each["path"]) for group in groups for each in group.get("includes", ()))
    defines = (f"-D{each['define']}" for group in groups for each in group.get("defines", ()))
    flags = _flags_of(as_used)
    return replace(
        project,
        include_dirs=(
            *project.include_dirs,
            *dict.fromkeys(_own_folders(folders, name, toolchain)),
        ),
        cflags=(
            *(flag for flag in flags if not _LEFT_OUT.fullmatch(flag)),
            *dict.fromkeys(each for each in defines if not each.endswith("_EXPORTS")),
            *_standard(groups),
            *project.cflags,
        ),
        libraries=(*_linked(probe, build), *project.libraries),
        target=Target(name, build.source_folder, folder, project),
    )
