"""The build for the stand-in, in which a .cu file is C++ whose kernels cpp/emulator/ runs."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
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


def _headers() -> dict[str, str]:
    texts = dict.fromkeys(_EMPTY_HEADERS.split(), "#include <parity/cuda/runtime.h>\n")
    for ours, names in _HEADERS.items():
        texts |= dict.fromkeys(names.split(), f"#include <parity/cuda/{ours}.h>\n")
    return texts


def with_emulator(project: Project, toolchain: Toolchain, cache: Cache) -> Project:
    """Adds the headers of CUDA, and the hooks by which each access of a kernel is seen."""
    flags = [f"-I{cache.folder_of(_headers())}", "-fsanitize=alignment"]
    if not toolchain.is_clang:  # which reports no struct that is passed by value
        flags.append("-fno-elide-constructors")
    hooked = traced(project, toolchain)
    return replace(hooked, cflags=(*hooked.cflags, *flags), is_traced=True)


def emulator_job(toolchain: Toolchain) -> Job:
    """With the tracer, so that an access costs one call."""
    folders = toolchain.runtime / "tracer", toolchain.runtime / "emulator"
    text = "".join(f'#include "{file}"\n' for at in folders for file in sorted(at.glob("*.cpp")))
    # A fortified longjmp refuses to switch stacks.
    project = Project(cflags=("-O2", "-U_FORTIFY_SOURCE"), libtorch=False)
    return Job("emulator of kernels", key_of("emulator", toolchain.identity, text), text, project)


def kernel_job(label: str, code: str, own_text: str, project: Project, toolchain: Toolchain) -> Job:
    """Compiles `code` as a .cu file. `own_text` is all of the user's that it includes."""
    has_torch = bool(_OF_TORCH.search(own_text))
    prelude = "#include <parity/prelude.h>\n" if has_torch else ""
    text = f"{prelude}#include <parity/cuda/source.h>\n{code}"
    project = replace(project, cflags=(*project.cflags, *definitions_in(project.cuda_cflags)))
    key = key_of("kernels", toolchain.identity, text, project.include_dirs, project.cflags)
    return Job(label, key, text, project, uses_prelude=has_torch, has_kernels=True)


def kernel_file_job(file: Path, project: Project, toolchain: Toolchain) -> Job:
    code = f'#include "{file}"\n'
    return kernel_job(file.name, code, text_of([file], project), project, toolchain)
