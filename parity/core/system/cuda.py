"""The CUDA toolkit that compiles a user's .cu files."""

from __future__ import annotations

import os
import re
import subprocess
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from unittest.mock import patch

import torch

from parity.core.model.errors import ToolchainError
from parity.core.system.forks import ask_driver

_OR_THE_STAND_IN = "With --parity-device stand_in, its kernels run without CUDA."
_NVCC_VARIABLES = ("NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS")


@dataclass(frozen=True)
class Cuda:
    nvcc: Path
    home: Path
    flags: tuple[str, ...]  # torch's own
    architectures: tuple[str, ...]  # the flags for them
    settings: tuple[str, ...]  # the flags that nvcc takes from the environment
    identity: tuple[str, ...]  # changes whenever nvcc does

    @property
    def libraries(self) -> tuple[str | Path, ...]:
        """The shared runtime, so that torch and the user's kernels have one last error."""
        runtime = next(self.home.glob("lib*/libcudart.so*"), "cudart")
        return "torch_cuda", "c10_cuda", runtime


def _ask_torch(has_gpu: bool) -> tuple[str | None, list[str], list[str]]:
    from torch.utils import cpp_extension

    # With no GPU to ask, the oldest that this torch runs on. Newer ones compile its PTX.
    built_for = min(map(int, re.findall(r"\d+", str(torch._C._cuda_getArchFlags()))))
    wanted = os.environ.get("TORCH_CUDA_ARCH_LIST", "").strip()
    if not (wanted or has_gpu):
        wanted = f"{built_for // 10}.{built_for % 10}+PTX"
    with patch.dict(os.environ, TORCH_CUDA_ARCH_LIST=wanted):
        architectures = cpp_extension._get_cuda_arch_flags()
    return cpp_extension.CUDA_HOME, cpp_extension.COMMON_NVCC_FLAGS, architectures


@cache
def cuda_toolkit() -> Cuda:
    if not torch.version.cuda:
        raise ToolchainError(
            f"A .cu file needs a CUDA build of torch, and this is torch {torch.__version__}. "
            f"{_OR_THE_STAND_IN}"
        )
    major = torch.version.cuda.partition(".")[0]
    remedy = f"Install the CUDA {major} toolkit, and put its nvcc on PATH or set CUDA_HOME."
    remedy += f" {_OR_THE_STAND_IN}"
    has_gpu = ask_driver(torch.cuda.is_available)
    try:
        home, flags, architectures = ask_driver(lambda: _ask_torch(has_gpu))
    except ValueError as error:
        raise ToolchainError(f"TORCH_CUDA_ARCH_LIST cannot be used: {error}") from error
    if not (home and (nvcc := Path(home, "bin", "nvcc")).exists()):
        raise ToolchainError(f"A .cu file needs nvcc, which was not found. {remedy}")
    version = subprocess.run([nvcc, "--version"], capture_output=True, text=True).stdout
    if f"release {major}." not in version:
        raise ToolchainError(f"{nvcc} is not of CUDA {major}, which torch is built for. {remedy}")
    settings = [os.environ.get(name, "") for name in _NVCC_VARIABLES]
    # The nvcc on PATH may be a link or a script, far from its toolkit.
    plan = subprocess.run(
        [nvcc, "--dryrun", "-E", "-x", "cu", os.devnull], capture_output=True, text=True
    )
    top = Path(next(iter(re.findall(r"^#\$ TOP=(.+)", plan.stderr, re.MULTILINE)), home)).resolve()
    identity = str(top), version, *settings, *flags, *architectures
    words = " ".join(settings).split()
    return Cuda(nvcc, top, tuple(flags), tuple(architectures), tuple(words), identity)
