"""Builds for the stand-in what `torch.utils.cpp_extension.load` builds for a GPU."""

from __future__ import annotations

import re
import time
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from parity.build.codegen.unit import Unit
from parity.build.compiler import emulation, tracing
from parity.build.compiler.cache import Artifact, Cache, key_of
from parity.build.compiler.compiles import Compiles
from parity.build.compiler.dependencies import read_by_linker
from parity.build.compiler.diagnostics import blame_compile, last_lines
from parity.build.compiler.emulation import Source
from parity.build.compiler.lacking import MAY_BE_OURS, lacking_in
from parity.build.compiler.objects import CompileFailed, Job
from parity.build.compiler.progress import Progress
from parity.core.model.case import Project
from parity.core.model.errors import BuildError, ToolchainError
from parity.core.system.processes import Processes
from parity.core.system.toolchain import Toolchain

# The extension's own traced copy of an inline function must not lose to libtorch's.
_EXPORTS = "{ global: PyInit_*; parity_*; local: *; };"
_OF_TORCH = "-lc10", "-ltorch_cpu", "-ltorch", "-ltorch_python"
_OF_CUDA = re.compile(r"-l(cu|nv|nccl|torch_cuda|c10_cuda)\w*")


@dataclass(frozen=True)
class PythonExtension:
    name: str
    sources: Sequence[Source]
    include_dirs: Sequence[Path]
    cflags: Sequence[str]
    cuda_cflags: Sequence[str]
    ldflags: Sequence[str]

    def _jobs(self, toolchain: Toolchain, cache: Cache) -> list[Job]:
        project = Project(
            include_dirs=tuple(self.include_dirs),
            cflags=tuple(emulation.definitions_in(self.cflags)),
            cuda_cflags=tuple(self.cuda_cflags),
            is_on_stand_in=True,
        )
        named = f"#define TORCH_EXTENSION_NAME {self.name}\n"
        jobs = [
            replace(source, code=named + source.code).job(project, toolchain, cache)
            for source in self.sources
        ]
        return [*emulation.kernels_first(jobs), emulation.emulator_job(toolchain)]

    def _link(self, key: str, objects: list[Artifact], tools: Toolchain, cache: Cache) -> Artifact:
        folder, started, lib = cache.scratch_folder(), time.time_ns(), str(tools.torch_lib)
        (folder / "exports").write_text(_EXPORTS)
        paths = [str(each.product) for each in objects]
        command = [
            *(*tools.compiler, "-shared", "-o", "product", *paths),
            *("-Wl,--gc-sections,--version-script=exports,--dependency-file=product.d",),
            *(flag for flag in self.ldflags if not _OF_CUDA.fullmatch(flag)),
            *tracing.LINKER_FLAGS,
            *emulation.LINKER_FLAGS,
            *(f"-L{lib}", *_OF_TORCH, "-Xlinker", "-rpath", "-Xlinker", lib),
        ]
        status, output = Processes().run(command, cwd=folder, settings={"LC_ALL": "C"})
        if status:
            raise BuildError(last_lines(output))
        read = {path for path in read_by_linker(folder / "product.d") if not path.startswith(lib)}
        inputs = cache.fingerprints(read - set(paths), started)
        return cache.publish(key, folder / "product", cache.merged_inputs(inputs, objects))

    def build(self, toolchain: Toolchain, cache: Cache, progress: Progress) -> Artifact:
        """Raises Unsupported if it needs a part of CUDA that the stand-in lacks."""
        if problems := toolchain.problems():
            raise ToolchainError(" ".join(problems))
        cache.prepare()
        jobs = self._jobs(toolchain, cache)
        key = key_of("python extension", [job.key for job in jobs], self.ldflags)
        if found := cache.find(key):
            return found
        waiting = partial(progress.say, "waiting for another run's build")
        with cache.locked(waiting), closing(Compiles(toolchain, cache, progress)) as compiles:
            compiles.reuse(jobs)
            compiles.run(jobs, may_invest=True)
            objects = []
            for outcome in map(compiles.outcomes.__getitem__, jobs):
                if isinstance(outcome, CompileFailed):
                    errors = blame_compile(str(outcome), Unit("", {})).shared
                    raise lacking_in(str(outcome)) or BuildError(f"{errors}\n{MAY_BE_OURS}")
                objects.append(outcome)
            linked = self._link(key, objects, toolchain, cache)
            cache.trim()
        return linked
