"""Compiles one file into one cached object, or the prelude into a precompiled header."""

import os
import re
import shutil
import time
from dataclasses import dataclass, field
from pathlib import Path

from parity.build.codegen.unit import flags_of_c, flags_of_cpp
from parity.build.compiler.cache import Artifact, Cache, key_of
from parity.build.compiler.dependencies import files_of_flags, header_shadows, read_by_compiler
from parity.build.compiler.diagnostics import UNIT_FILE
from parity.core.model.case import Project
from parity.core.model.errors import ToolchainError
from parity.core.system.cuda import Cuda
from parity.core.system.processes import Processes
from parity.core.system.toolchain import Toolchain

_PRELUDE = "parity/prelude.h"
# Template instantiation makes much garbage; collecting it less often saves a sixth of the time.
_GCC_FLAGS = ["-fdiagnostics-color=never", "--param", "ggc-min-heapsize=1500000"]
_CLANG_FLAGS = ["-fno-color-diagnostics", "-ferror-limit=0", "-fpch-instantiate-templates"]
_LINES = "-g1"  # so that a difference can name its line. It changes no code.
# In DWARF 5, binutils 2.40 takes the first file that has code for the one that includes it.
_OLDER_LINES = "-gdwarf-4"
_FORWARD_OTHER_FLAGS = "--forward-unknown-to-host-compiler"
# ccache's direct mode misses a new header that hides an old one.
_CCACHE_SETTINGS = {"CCACHE_NODIRECT": "1"}


@dataclass(frozen=True)
class Job:
    """Something to compile, and the key under which its object is cached."""

    label: str
    key: str
    text: str
    project: Project = field(default_factory=Project)
    symbols: tuple[str, ...] = ()
    uses_prelude: bool = False
    cuda: Cuda | None = None  # if it is nvcc's
    is_c: bool = False


class CompileFailed(Exception):
    """Holds the compiler's output."""


class ObjectCompiler:
    def __init__(self, toolchain: Toolchain, cache: Cache, processes: Processes) -> None:
        self._toolchain = toolchain
        self._cache = cache
        self._processes = processes

    def _shapes_torch(self, flag: str) -> bool:
        """A definition does if one of the headers has that word. The system's start with `_`."""
        if not (defined := re.match(r"-D([A-Za-z]\w*)", flag)):
            return not re.match(r"-W(?!p,)|-[lL].", flag)
        folders = map(str, self._toolchain.include_dirs[:2])
        return self._processes.run(["grep", "-rqwF", defined[1], *folders])[0] != 1

    def prelude_job(self, project: Project) -> Job:
        """Projects share one precompiled header unless their flags or headers would change it."""
        tops = {path.name for folder in self._toolchain.include_dirs for path in folder.glob("*")}
        shadows = any((folder / top).exists() for folder in project.include_dirs for top in tops)
        flags = tuple(filter(self._shapes_torch, project.cflags))
        shaping = Project(cflags=flags, include_dirs=project.include_dirs * shadows)
        key = key_of("precompiled", self._toolchain.identity, shaping)
        return Job("precompiled header", key, "", shaping)

    def precompile(self, job: Job) -> Artifact:
        header = self._toolchain.runtime / "include" / _PRELUDE
        # The cache judges by content; clang would also refuse a header that was merely touched.
        flags = ["-Xclang", "-fno-pch-timestamp"] if self._toolchain.is_clang else []
        folder = self._cache.scratch_folder()
        return self._run(job, folder, [*flags, _LINES, "-x", "c++-header", str(header)], None)

    def compile(self, job: Job, precompiled: Artifact | None) -> Artifact:
        folder = self._cache.scratch_folder()
        (folder / UNIT_FILE).write_bytes(os.fsencode(job.text))
        flags = []
        if precompiled and self._toolchain.is_clang:
            flags = ["-include-pch", str(precompiled.product)]
        elif precompiled:
            (folder / "prelude.h").write_text(f"#include <{_PRELUDE}>\n")
            (folder / "prelude.h.gch").symlink_to(precompiled.product)
            flags = ["-include", "prelude.h"]
        project = job.project
        has_own_code = project.files or project.cuda_files or project.inline_source
        own_level = [flag for flag in project.cflags if flag.startswith("-g")]
        if has_own_code and not (job.cuda or job.uses_prelude or "-g0" in own_level):
            flags += [_OLDER_LINES]
        if has_own_code and not own_level:
            flags += ["-Xcompiler"] * bool(job.cuda) + [_LINES]
        return self._run(job, folder, [*flags, "-c", UNIT_FILE], precompiled)

    def library(self, job: Job) -> Artifact:
        """A shared library of one file, for a process that has loaded libtorch."""
        folder = self._cache.scratch_folder()
        (folder / UNIT_FILE).write_bytes(os.fsencode(job.text))
        libraries = ["-L", str(self._toolchain.torch_lib), "-ltorch_cpu", "-lc10"]
        return self._run(job, folder, ["-O1", "-shared", UNIT_FILE, *libraries], None)

    def _command(self, job: Job) -> list[str]:
        toolchain, project = self._toolchain, job.project
        flags = [f"-I{path}" for path in project.include_dirs]
        if job.is_c:
            own = [*toolchain.plain_flags, *flags_of_c(project)]
            return [*toolchain.compiler, *flags, *own, "-pipe", "-x", "c"]
        if project.libtorch:
            flags += toolchain.flags
        else:
            flags += ["-std=c++20", *toolchain.plain_flags, "-DPARITY_NO_TORCH"]
        if job.cuda:
            # nvcc takes one program as its host compiler, so a wrapper such as ccache is left out.
            host = [word for word in toolchain.compiler if shutil.which(word)][-1]
            nvcc = [str(job.cuda.nvcc), "-x", "cu", "-ccbin", host, _FORWARD_OTHER_FLAGS]
            return [*nvcc, *flags, *job.cuda.flags, *project.cflags, *project.cuda_cflags]
        own = _CLANG_FLAGS if toolchain.is_clang else _GCC_FLAGS
        return [*toolchain.compiler, *flags, *own, *flags_of_cpp(project), "-pipe"]

    def _run(
        self, job: Job, folder: Path, arguments: list[str], precompiled: Artifact | None
    ) -> Artifact:
        toolchain, own_dirs = self._toolchain, list(job.project.include_dirs)
        command = [*self._command(job), "-MD", "-MF", "product.d", "-o", "product", *arguments]
        started = time.time_ns()
        environment = {**_CCACHE_SETTINGS, "LC_ALL": "C", "TMPDIR": str(folder)}
        status, output = self._processes.run(command, cwd=folder, settings=environment)
        if status:
            self._raise_if_machine_failed(status, output)
            raise CompileFailed(output)

        inherited = precompiled.inputs() if precompiled else {}
        read = {*read_by_compiler(folder / "product.d"), *inherited, *map(str, toolchain.backend)}
        read |= header_shadows(read, own_dirs, toolchain.include_dirs) | files_of_flags(command)
        read -= {str(precompiled.product)} if precompiled else set()
        inputs = {**self._cache.fingerprints(read - set(inherited), started), **inherited}
        return self._cache.publish(job.key, folder / "product", inputs, job.symbols)

    def _raise_if_machine_failed(self, status: int, output: str) -> None:
        raise_if_disk_full(self._cache, output)
        if status < 0 or re.search(r"Killed signal|out of memory|memory exhausted", output):
            raise ToolchainError(
                "The compiler was killed, most likely for lack of memory: each compile needs "
                "2.5 GB. Free some, or lower MAX_JOBS."
            )


def raise_if_disk_full(cache: Cache, output: str) -> None:
    if full := re.search("No space left on device|Disk quota exceeded", output):
        raise cache.unusable(full[0])
