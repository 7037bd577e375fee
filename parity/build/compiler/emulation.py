"""The build for the stand-in, in which a .cu file is C++ whose kernels cpp/emulator/ runs."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from enum import IntEnum
from pathlib import Path

from parity.build.codegen.cuda_syntax import MENTIONS_CUDA
from parity.build.codegen.sources import text_of
from parity.build.compiler.cache import Cache, key_of
from parity.build.compiler.objects import Job
from parity.build.compiler.tracing import traced
from parity.core.model.case import Project
from parity.core.system.toolchain import Toolchain

LINKER_FLAGS = ["-Wl,--wrap=__assert_fail", "-ldl"]
_OF_TORCH = re.compile(r'^\s*#\s*include\s*[<"](torch|ATen|c10)/', re.MULTILINE)
_FIRST_GCC_THAT_FILLS = 12
_OF_PYBIND = re.compile(r"pybind11|PYBIND11|\bpy::")
_ALL_OF_TORCH = "torch/extension.h", "torch/all.h", "torch/torch.h"
_DEFINITION = re.compile(r"-(D|U|I|isystem|include)(.*)")
# Each of CUDA's and torch's headers that the stand-in answers for, by the one of ours that does.
_HEADERS = {
    "runtime": """cuda.h cuda_runtime.h cuda_runtime_api.h device_launch_parameters.h
        device_functions.h driver_types.h vector_types.h vector_functions.h""",
    "intrinsics": "math_constants.h",
    "half": "cuda_fp16.h cuda_bf16.h",
    "cub": """cub/cub.cuh cub/block/block_reduce.cuh cub/warp/warp_reduce.cuh cub/util_type.cuh
        cub/version.cuh""",
    "torch_host": """ATen/cuda/CUDAContext.h ATen/cuda/CUDAContextLight.h ATen/cuda/Exceptions.h
        c10/cuda/CUDAException.h c10/cuda/CUDAFunctions.h c10/cuda/CUDAGuard.h
        c10/cuda/CUDAStream.h c10/cuda/CUDAMacros.h""",
    "torch_kernels": """ATen/cuda/Atomic.cuh ATen/cuda/CUDAApplyUtils.cuh THC/THCAtomics.cuh
        ATen/cuda/detail/KernelUtils.h""",
}
# Many sources include these and use nothing of them.
_EMPTY_HEADERS = """cublas_v2.h cublasLt.h cudnn.h curand.h curand_kernel.h cufft.h cusparse.h mma.h
    cooperative_groups.h cooperative_groups/reduce.h cuda_fp8.h cuda_pipeline.h"""


def mentions_cuda(project: Project) -> bool:
    """Whether it needs a build of its own for the stand-in."""
    text = project.inline_source + text_of(project.files, project)
    return project.libtorch and bool(project.cuda_files or MENTIONS_CUDA.search(text))


def definitions_in(flags: Iterable[str]) -> Iterator[str]:
    """The definitions and the include folders, which mean the same to every compiler."""
    is_value = False
    for flag in flags:
        found = _DEFINITION.fullmatch(flag)
        # These switch parts of CUDA's own headers, and would cost a precompiled header.
        if is_value or (found and not found[2].startswith("__CUDA_NO_")):
            yield flag
        is_value = bool(found and not found[2])


class _Part(IntEnum):
    """Of torch's headers, as in cpp/include/parity/cuda/torch_part.h."""

    TENSORS = 1
    BINDINGS = 2
    ALL = 3


def cuda_headers(cache: Cache) -> Path:
    """The folder that stands for those of CUDA."""
    texts = dict.fromkeys(_EMPTY_HEADERS.split(), "#include <parity/cuda/runtime.h>\n")
    for ours, names in _HEADERS.items():
        texts |= dict.fromkeys(names.split(), f"#include <parity/cuda/{ours}.h>\n")
    return cache.folder_of(texts)


def _with_hooks(project: Project, toolchain: Toolchain) -> Project:
    """By which each access of a kernel is seen."""
    flags = [*definitions_in(project.cuda_cflags), "-fsanitize=alignment"]
    if not toolchain.is_clang:  # which reports no struct that is passed by value
        flags.append("-fno-elide-constructors")
    if toolchain.is_clang or toolchain.major_version >= _FIRST_GCC_THAT_FILLS:
        flags.append("-ftrivial-auto-var-init=pattern")  # so that an unset local spoils its result
    hooked = traced(project, toolchain)
    return replace(hooked, cflags=(*hooked.cflags, *flags))


def kernels_first(jobs: Iterable[Job]) -> list[Job]:
    """The linker takes the first copy of an inline function, and a kernel needs its traced one."""
    return sorted(jobs, key=lambda job: not job.has_kernels)


def emulator_job(toolchain: Toolchain) -> Job:
    """With the tracer, so that an access costs one call."""
    folders = toolchain.runtime / "tracer", toolchain.runtime / "emulator"
    text = "".join(f'#include "{file}"\n' for at in folders for file in sorted(at.glob("*.cpp")))
    # A fortified longjmp refuses to switch stacks.
    project = Project(cflags=("-O2", "-U_FORTIFY_SOURCE"), libtorch=False)
    return Job("emulator of kernels", key_of("emulator", toolchain.identity, text), text, project)


@dataclass(frozen=True)
class Source:
    file: Path
    code: str  # that stands for it: an #include, or its text with the lines that it came from

    @classmethod
    def of(cls, file: Path) -> Source:
        return cls(file, f'#include "{file}"\n')

    @property
    def has_kernels(self) -> bool:
        return self.file.suffix.lower() in (".cu", ".cuh")

    def job(self, project: Project, toolchain: Toolchain, cache: Cache) -> Job:
        """It starts with a part of torch's headers, and falls back on all of them."""
        own_text, code = text_of([self.file], project), self.code
        if self.has_kernels:
            project = _with_hooks(project, toolchain)
            code = f"#include <parity/cuda/source.h>\n{code}"

        def job_with(part: _Part | None, fallback: Job | None = None) -> Job:
            flags = [f"-DPARITY_PART_OF_TORCH={part:d}"] if part else []
            own = replace(project, cflags=(*project.cflags, *flags))
            text = f"#include <parity/prelude.h>\n{code}" if part else code
            folders = [cuda_headers(cache)]
            if fallback:
                folders.append(cache.folder_of(dict.fromkeys(_ALL_OF_TORCH, "")))
            settings = own.include_dirs, own.cflags, folders, self.has_kernels
            return Job(
                self.file.name,
                key_of("for the stand-in", toolchain.identity, text, settings),
                text,
                own,
                uses_prelude=bool(part),
                has_kernels=self.has_kernels,
                first_folders=tuple(folders),
                fallback=fallback,
            )

        if not _OF_TORCH.search(own_text):
            return job_with(None)
        part = _Part.BINDINGS if _OF_PYBIND.search(own_text) else _Part.TENSORS
        return job_with(part, job_with(_Part.ALL))
