"""Turns a suite's flags into those of nvcc, which shares only a few with the host's compiler."""

import re
import shlex
from collections.abc import Iterable, Iterator

from parity.build.codegen.unit import flags_of_cpp
from parity.core.model.case import Project
from parity.core.system.cuda import Cuda

_FORWARD_OTHER_FLAGS = "--forward-unknown-to-host-compiler"
_SHARED = "-D", "-U", "-I", "-isystem", "-include"
_STANDARD = re.compile(r"-std=\w+\+\+(\w+)")
# The host's compiler sees the code that nvcc has generated, which does not stand up to them.
_WARNING = re.compile(r"-W(?![pla],).*|-pedantic.*")
_ARCHITECTURE = re.compile(r"(-arch|--gpu-architecture|-gencode|--generate-code)\b")


def _one_item(word: str) -> str:
    """nvcc takes the value of these options for a list, and splits it at each comma."""
    return word.replace(",", "\\,")


def _of_host(flags: Iterable[str]) -> Iterator[str]:
    is_value = False
    for flag in flags:
        if is_value or flag.startswith(_SHARED):
            yield _one_item(flag)
        elif standard := _STANDARD.fullmatch(flag):
            # nvcc knows no dialect, and nothing after our own C++20.
            if standard[1] in ("17", "1z"):
                yield "-std=c++17"
        elif not _WARNING.fullmatch(flag):
            # nvcc hands it to a shell as it is.
            yield from ("-Xcompiler", _one_item(shlex.quote(flag)))
        is_value = flag in _SHARED


def own_nvcc_flags(project: Project) -> list[str]:
    return [_FORWARD_OTHER_FLAGS, *_of_host(flags_of_cpp(project)), *project.cuda_cflags]


def nvcc_flags(project: Project, cuda: Cuda) -> list[str]:
    """torch's, and then the suite's. An architecture that the user names replaces ours."""
    is_named = any(map(_ARCHITECTURE.match, (*project.cuda_cflags, *cuda.settings)))
    return [*cuda.flags, *(() if is_named else cuda.architectures), *own_nvcc_flags(project)]
