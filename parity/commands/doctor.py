"""Checks what a build needs, and says what to install."""

import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

from parity.build.compiler.cache import Cache
from parity.build.compiler.diagnostics import last_lines
from parity.core.model.errors import ToolchainError
from parity.core.system.machine import (
    MEGABYTE,
    MEMORY_PER_COMPILE,
    available_memory,
    parallel_compiles,
)

Finding = tuple[bool, str]

_PROBE = "#include <Python.h>\n#include <concepts>\n#include <c10/util/Exception.h>\n"
_DISK_NEEDED = 1500 * MEGABYTE  # a precompiled header of g++, and the objects


def _toolchain() -> Iterator[Finding]:
    from parity.build.compiler.linker import REPORTING_FLAGS
    from parity.core.system.toolchain import INSTALL_COMPILER, Toolchain

    toolchain = Toolchain.from_environment()
    yield True, f"torch {toolchain.torch_version.split()[0]} in {toolchain.torch_lib.parent}"
    if problems := toolchain.problems():
        yield from ((False, problem) for problem in problems)
        return
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "probe.cpp").write_text(_PROBE)
        link = ["-shared", "probe.cpp", "-L", str(toolchain.torch_lib), "-lc10"]
        link += [f"-Wl,{flag}" for flag in REPORTING_FLAGS]
        command = [*toolchain.compiler, *toolchain.flags, *link]
        probe = subprocess.run(
            command, cwd=folder, capture_output=True, text=True, errors="replace"
        )
    if probe.returncode and "--dependency-file" in probe.stderr:
        yield False, "The linker has no --dependency-file. Install binutils 2.35 or later."
    elif probe.returncode:
        problem = f"{toolchain.version} cannot build C++20 against torch. {INSTALL_COMPILER}"
        yield False, f"{problem}\n{last_lines(probe.stderr)}"
    else:
        yield True, f"{toolchain.version} builds C++20 against torch and Python"


def _cache() -> Iterator[Finding]:
    cache = Cache.from_environment()
    cache.prepare()
    try:
        tempfile.TemporaryFile(dir=cache.root).close()
    except OSError as error:
        raise cache.unusable(error.strerror) from error
    free = shutil.disk_usage(cache.root).free
    if free < _DISK_NEEDED:
        raise cache.unusable(f"only {free // MEGABYTE} MB are free")
    yield True, f"the cache {cache.root} has {free // MEGABYTE:,} MB free"


def _memory() -> Iterator[Finding]:
    memory = available_memory()
    fits = f"{memory // MEGABYTE:,} MB of memory, for {parallel_compiles()} compiles at a time"
    enough = memory >= MEMORY_PER_COMPILE
    yield enough, fits if enough else f"{fits}. A compile may need 2.5 GB: free some memory."


def examine() -> Iterator[Finding]:
    missing = [name for name in ("torch", "ninja", "numpy", "expecttest") if not find_spec(name)]
    for name in missing:
        yield False, f"The package {name} is missing. Run `pip install {name}`."
    if tools := [
        name for name in ("objdump", "c++filt", "ar", "addr2line") if not shutil.which(name)
    ]:
        yield False, f"{tools[0]} is missing. Install binutils (Debian: `apt install binutils`)."
    for part in (_cache, _memory) if missing else (_toolchain, _cache, _memory):
        try:
            yield from part()
        except ToolchainError as error:
            yield False, str(error)
