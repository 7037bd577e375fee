"""The compiler, and the torch and Python that it compiles against."""

from __future__ import annotations

import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import torch

from parity.core.model.errors import ToolchainError

_PACKAGE = Path(__file__).parents[2]
# Beside the package in a checkout, inside it in a wheel.
_RUNTIME = _PACKAGE / "cpp" if (_PACKAGE / "cpp").is_dir() else _PACKAGE.parent / "cpp"
_COMPILER_VARIABLES = ("CPATH", "CPLUS_INCLUDE_PATH", "LIBRARY_PATH", "GCC_EXEC_PREFIX")
INSTALL_COMPILER = "Install g++ (Debian: `apt install g++`) or clang, or name one in CXX."


@dataclass(frozen=True)
class Toolchain:
    compiler: tuple[str, ...]
    torch_version: str
    torch_include: Path
    torch_lib: Path
    python_include: Path
    runtime: Path = _RUNTIME

    @classmethod
    def from_environment(cls) -> Toolchain:
        setting = os.environ.get("CXX", "").strip() or "c++"
        words = [setting] if shutil.which(setting) else shlex.split(setting)
        # Absolute, because the compiler runs in another folder.
        program = shutil.which(words[0])
        torch_root = Path(torch.__file__).parent
        return cls(
            compiler=(str(Path(program).absolute()) if program else words[0], *words[1:]),
            torch_version=f"{torch.__version__} {torch.version.git_version}",
            torch_include=torch_root / "include",
            torch_lib=torch_root / "lib",
            python_include=Path(sysconfig.get_path("include", scheme="posix_prefix")),
        )

    @property
    def frontend_include(self) -> Path:
        return self.torch_include / "torch" / "csrc" / "api" / "include"

    @property
    def include_dirs(self) -> list[Path]:
        return [self.runtime / "include", self.torch_include, self.frontend_include]

    @property
    def plain_flags(self) -> list[str]:
        """For C, and for C++ without libtorch."""
        # One section for each function lets the linker drop the entries that are not wanted.
        sections = ["-ffunction-sections", "-fdata-sections"]
        return ["-fPIC", *sections, "-isystem", str(self.runtime / "include")]

    @property
    def flags(self) -> list[str]:
        abi = int(torch.compiled_with_cxx11_abi())
        flags = ["-std=c++20", *self.plain_flags, f"-D_GLIBCXX_USE_CXX11_ABI={abi}"]
        for folder in [*self.include_dirs[1:], self.python_include]:
            flags += ["-isystem", str(folder)]
        return flags

    @cached_property
    def identity(self) -> list[object]:
        """Changes whenever the compiler, torch or Python does. It starts no compiler."""
        programs = [Path(path).resolve() for path in map(shutil.which, self.compiler) if path]
        stamps = [(str(path), path.stat().st_size, path.stat().st_mtime_ns) for path in programs]
        variables = [os.environ.get(name) for name in _COMPILER_VARIABLES]
        return [self.compiler, stamps, variables, self.flags, self.torch_version, sys.version]

    def ask(self, option: str) -> str:
        answer = subprocess.run(
            [*self.compiler, option], capture_output=True, text=True, errors="replace", check=False
        )
        if answer.returncode:
            command = shlex.join([*self.compiler, option])
            raise ToolchainError(f"`{command}` fails: {answer.stderr.strip()} {INSTALL_COMPILER}")
        return answer.stdout.strip()

    @cached_property
    def version(self) -> str:
        return self.ask("--version").partition("\n")[0]

    @cached_property
    def major_version(self) -> int:
        return int(self.ask("-dumpversion").partition(".")[0])

    @property
    def is_clang(self) -> bool:
        return "clang" in self.version

    @cached_property
    def backend(self) -> list[Path]:
        """The program that does the work, which an upgrade replaces even behind a wrapper."""
        path = Path(self.ask(f"-print-prog-name={'clang' if self.is_clang else 'cc1plus'}"))
        return [path] if path.is_absolute() and path.exists() else []

    def problems(self) -> list[str]:
        """What is missing, each with its remedy."""
        found = []
        if sys.platform != "linux":
            found.append(f"torch-parity builds on Linux only, and this is {sys.platform}.")
        if not shutil.which(self.compiler[0]):
            found.append(f"The C++ compiler `{self.compiler[0]}` was not found. {INSTALL_COMPILER}")
        if not (self.python_include / "Python.h").exists():
            found.append(
                f"Python's headers are not in {self.python_include}. "
                "Install them (Debian: `apt install python3-dev`)."
            )
        if not (self.frontend_include / "torch" / "torch.h").exists():
            found.append(f"torch's C++ headers are not in {self.torch_include}. Reinstall torch.")
        return found
