"""Compiles one file into one cached object, or the prelude into a precompiled header."""

import os
import re
import shlex
import shutil
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from parity.build.codegen.cuda_syntax import for_the_stand_in
from parity.build.codegen.unit import flags_of_c, flags_of_cpp
from parity.build.compiler.cache import NEVER_FRESH, Artifact, Cache, key_of
from parity.build.compiler.dependencies import files_of_flags, read_by_compiler
from parity.build.compiler.diagnostics import UNIT_FILE
from parity.build.compiler.directives import text_at
from parity.build.compiler.lookups import Lookups, outermost_missing
from parity.build.compiler.nvcc_flags import nvcc_flags
from parity.build.compiler.search_path import SearchPath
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
# ccache's direct mode misses a new header that hides an old one.
CCACHE_SETTINGS = {"CCACHE_NODIRECT": "1"}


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
    has_kernels: bool = False  # which the stand-in is to run
    is_c: bool = False
    is_prelude: bool = False
    first_folders: tuple[Path, ...] = ()  # of headers, none of which the prelude includes
    fallback: "Job | None" = None  # with more headers, in case a name is missing


class CompileFailed(Exception):
    """Holds the compiler's output."""


def _places_before(precompiled: Artifact, project: Project) -> set[str]:
    """Returns the paths in the project's folders that would hide a header of `precompiled`."""
    if not project.include_dirs:
        return set()
    names = [name for name in precompiled.header_names() if not name.startswith("/")]
    places = set()
    for folder in project.include_dirs:
        present = {path.name for path in folder.glob("*")}
        for name in names:
            top = name.partition("/")[0]
            is_inside = top in present or top in (".", "..")
            places.add(outermost_missing(f"{folder}/{name}") if is_inside else f"{folder}/{top}")
    return places


def _hides_part_of(precompiled: Artifact, project: Project) -> bool:
    files = {path for path in _places_before(precompiled, project) if Path(path).is_file()}
    return bool(files and files - precompiled.inputs().keys())


class ObjectCompiler:
    def __init__(self, toolchain: Toolchain, cache: Cache, processes: Processes) -> None:
        self._toolchain = toolchain
        self._cache = cache
        self._processes = processes
        self._search_paths: dict[tuple[str, ...], SearchPath | None] = {}
        self._own_preludes: set[Project] = set()

    def _shapes_torch(self, flag: str) -> bool:
        """Tells whether a flag may change the precompiled header.

        A definition does if one of torch's headers has that word, or if it starts with `_`, as
        those of the system's headers do.
        """
        if not (defined := re.match(r"-D([A-Za-z]\w*)", flag)):
            return not re.match(r"-W(?!p,)|-[lL].", flag)
        folders = map(str, self._toolchain.include_dirs[:2])
        return self._processes.run(["grep", "-rqwF", defined[1], *folders])[0] != 1

    def prelude_job(self, project: Project) -> Job:
        """Chooses a precompiled header. It is shared unless the project would change it."""
        flags = tuple(filter(self._shapes_torch, project.cflags))
        shared = self._prelude_with(Project(cflags=flags))
        if not project.include_dirs:
            return shared
        tops = {path.name for folder in self._toolchain.include_dirs for path in folder.glob("*")}
        if not any((folder / top).exists() for folder in project.include_dirs for top in tops):
            found = self._cache.find(shared.key)
            if not (found and _hides_part_of(found, project)):
                return shared
        self._own_preludes.add(project)
        return self._prelude_with(Project(cflags=flags, include_dirs=project.include_dirs))

    def _prelude_with(self, shaping: Project) -> Job:
        key = key_of("precompiled", self._toolchain.identity, shaping)
        return Job("precompiled header", key, "", shaping, is_prelude=True)

    def precompile(self, job: Job) -> Artifact:
        header = self._toolchain.runtime / "include" / _PRELUDE
        # The cache judges by content; clang would also refuse a header that was merely touched.
        flags = ["-Xclang", "-fno-pch-timestamp"] if self._toolchain.is_clang else []
        folder = self._cache.scratch_folder()
        return self._run(job, folder, [*flags, _LINES, "-c", "-x", "c++-header", str(header)], None)

    def compile(self, job: Job, precompiled: Artifact | None) -> Artifact:
        folder = self._cache.scratch_folder()
        (folder / UNIT_FILE).write_bytes(os.fsencode(job.text))
        # What a shared header searches for is known only once it has been made.
        is_shared = job.project not in self._own_preludes
        if precompiled and is_shared and _hides_part_of(precompiled, job.project):
            precompiled = None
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
            flags += ["-Xcompiler", _LINES] if job.cuda else [_LINES]
        if project.is_on_stand_in:
            return self._compile_for_stand_in(job, folder, flags, precompiled)
        return self._run(job, folder, [*flags, "-c", UNIT_FILE], precompiled)

    def _compile_for_stand_in(
        self, job: Job, folder: Path, flags: list[str], precompiled: Artifact | None
    ) -> Artifact:
        """Rewrites the preprocessed text, which has the user's headers and macros in it."""
        is_clang, text_file = self._toolchain.is_clang, folder / "preprocessed.ii"
        # g++ then names the precompiled header, and keeps a macro's text at the line of its use.
        of_gcc = [] if is_clang else ["-fpch-preprocess", "-ftrack-macro-expansion=0"]

        def rewrite_and_compile() -> None:
            text = os.fsdecode((folder / "product").read_bytes())
            if is_clang and precompiled:  # which it has written out
                marker = f'# 1 "{UNIT_FILE}"'
                text = marker + text.rpartition(f"{marker} 2")[2]
            text_file.write_bytes(os.fsencode(for_the_stand_in(text, job.has_kernels)))
            own = [*flags, "-x", "c++"] if is_clang else [f for f in flags if f.startswith("-g")]
            self._require(
                [*self._command(job), *own, "-c", text_file.name, "-o", "product"], folder
            )

        preprocessing = [*flags, *of_gcc, "-E", UNIT_FILE]
        return self._run(job, folder, preprocessing, precompiled, rewrite_and_compile)

    def library(self, job: Job, name: str) -> Artifact:
        """Builds a shared library from one file, for a process that has loaded libtorch."""
        folder = self._cache.scratch_folder()
        (folder / UNIT_FILE).write_bytes(os.fsencode(job.text))
        libraries = ["-L", str(self._toolchain.torch_lib), "-ltorch_cpu", "-lc10"]
        named = f"-Wl,-soname,{name}"
        return self._run(job, folder, ["-O1", "-shared", named, UNIT_FILE, *libraries], None)

    def _command(self, job: Job) -> list[str]:
        toolchain, project = self._toolchain, job.project
        flags = [f"-I{path}" for path in (*job.first_folders, *project.include_dirs)]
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
            nvcc = [str(job.cuda.nvcc), "-x", "cu", "-ccbin", host]
            return [*nvcc, *flags, *nvcc_flags(project, job.cuda)]
        own = _CLANG_FLAGS if toolchain.is_clang else _GCC_FLAGS
        return [*toolchain.compiler, *flags, *own, *flags_of_cpp(project), "-pipe"]

    def _call(self, command: list[str], folder: Path) -> tuple[int, str]:
        environment = {**CCACHE_SETTINGS, "LC_ALL": "C", "TMPDIR": str(folder)}
        return self._processes.run(command, cwd=folder, settings=environment)

    def _search_path(self, job: Job, folder: Path) -> SearchPath | None:
        command = tuple(self._command(job))
        if command not in self._search_paths:
            (folder / "empty.cpp").touch()
            verbose = ["-Xcompiler", "-v"] if job.cuda else ["-v"]
            _, output = self._call([*command, *verbose, "-E", "empty.cpp", "-o", "empty.i"], folder)
            self._search_paths[command] = SearchPath.from_verbose_output(output)
        return self._search_paths[command]

    def _lookups(self, job: Job, folder: Path, read: set[str], inherited: Iterable[str]) -> Lookups:
        """Retraces the searches of the compile that has just run in `folder`."""
        command, search = self._command(job), self._search_path(job, folder)
        flags = [*command]
        for file in files_of_flags(command):
            with suppress(ValueError):  # an open quote, which the compiler lets pass
                flags += shlex.split(text_at(file))
        lookups = Lookups(search or SearchPath(()), flags, read, inherited)
        lookups.retrace(job.text)
        if search is None:
            lookups.is_complete = False
        if lookups.assembles_files and not job.is_prelude:
            status, _ = self._call([*command, "-E", UNIT_FILE, "-o", "unit.i"], folder)
            lookups.retrace_assembler(text_at(str(folder / "unit.i")))
            if status:
                lookups.is_complete = False
        return lookups

    def _require(self, command: list[str], folder: Path) -> None:
        status, output = self._call(command, folder)
        if status:
            self._raise_if_machine_failed(status, output)
            raise CompileFailed(output)

    def _run(
        self,
        job: Job,
        folder: Path,
        arguments: list[str],
        precompiled: Artifact | None,
        finish_product: Callable[[], None] = lambda: None,
    ) -> Artifact:
        command = [*self._command(job), "-MD", "-MF", "product.d", "-o", "product", *arguments]
        started = time.time_ns()
        self._require(command, folder)
        finish_product()

        inherited = precompiled.inputs() if precompiled else {}
        read = read_by_compiler(folder / "product.d")
        if precompiled:  # which clang lists, and which is judged by its own inputs
            read.discard(str(precompiled.product))
        lookups = self._lookups(job, folder, read, inherited)
        paths = {*lookups.paths(), *files_of_flags(command), *map(str, self._toolchain.backend)}
        if precompiled:
            paths |= _places_before(precompiled, job.project)
        inputs = {**self._cache.fingerprints(paths - inherited.keys(), started), **inherited}
        if not lookups.is_complete:
            inputs[str(folder / UNIT_FILE)] = NEVER_FRESH
        names = lookups.names if job.is_prelude else ()
        return self._cache.publish(job.key, folder / "product", inputs, job.symbols, names)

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
