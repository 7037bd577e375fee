"""Links an extension with `torch.utils.cpp_extension`, in a fork, which need not import torch."""

import os
import shlex
import sys
from functools import partial
from pathlib import Path

import ninja

from parity.core.model.errors import ToolchainError
from parity.core.system.forks import Death, in_fork
from parity.core.system.processes import UNTRANSLATED
from parity.core.system.toolchain import Toolchain

_NAME = "parity_link"


class _Linked(BaseException):
    pass


def _stop_before_loading(event: str, arguments: tuple[object, ...]) -> None:
    # `load_inline` ends by importing the library, whose static initialisers may crash or hang.
    if event == "import" and arguments[0] == _NAME:
        raise _Linked


def _load_inline(table: str, product: Path, toolchain: Toolchain) -> str:
    folder, torch_lib, ldflags = product.parent, str(toolchain.torch_lib), ["@arguments"]
    # cpp_extension copes with a CXX of one plain word, so it gets a script under such a name.
    wrapper = folder / "parity-c++"
    wrapper.write_bytes(os.fsencode(f'#!/bin/sh\nexec {shlex.join(toolchain.compiler)} "$@"\n'))
    wrapper.chmod(0o700)
    if shlex.quote(torch_lib) != torch_lib:
        # It appends torch's folder unquoted: end the command before it does.
        ldflags += ["-lc10", "-ltorch_cpu", "-ltorch", "-o", f"{_NAME}.so", "#"]
    os.environ.update(
        UNTRANSLATED,
        CXX=wrapper.name,
        PATH=os.pathsep.join([str(folder), ninja.BIN_DIR, os.environ.get("PATH", "")]),
        TMPDIR=str(folder),
        TORCH_DONT_CHECK_COMPILER_ABI="1",
    )
    with (folder / "log").open("a+", errors="surrogateescape", encoding="utf-8") as log:
        sys.stdout = sys.stderr = log
        for stream in (1, 2):
            os.dup2(log.fileno(), stream)
        sys.addaudithook(_stop_before_loading)
        from torch.utils.cpp_extension import load_inline

        try:
            load_inline(
                _NAME,
                table,
                extra_ldflags=ldflags,
                build_directory=str(folder),
                with_cuda=False,
                no_implicit_headers=True,
                verbose=True,
            )
        except _Linked:
            (folder / f"{_NAME}.so").rename(product)
        except (RuntimeError, OSError) as error:
            print(error)
        log.seek(0)
        return log.read()


def link_extension(table: str, product: Path, toolchain: Toolchain) -> str:
    """Links `product` with the arguments in a file beside it. Returns what the linker printed."""
    output = in_fork(partial(_load_inline, table, product, toolchain))
    if isinstance(output, Death):
        raise ToolchainError(f"torch.utils.cpp_extension failed:\n{output.stack}")
    return output
