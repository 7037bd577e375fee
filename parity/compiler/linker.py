"""Links objects and a table of entries into one extension."""

import itertools
import json
import os
import re
import shlex
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

import ninja

from parity.codegen.unit import render_table
from parity.compiler import link_child
from parity.compiler.dependencies import is_thin_archive, library_shadows, read_by_linker
from parity.compiler.diagnostics import Blame, blame_link, last_lines, undefined_symbols
from parity.model.case import Project
from parity.model.errors import ToolchainError
from parity.system.libraries import file_of, registers_operators
from parity.system.processes import Processes
from parity.system.toolchain import Toolchain

# Little is exported, so an edited inline function never loses to libtorch's copy.
_EXPORTS = "{ global: parity_serve; parity_tap_sink; local: *; };"
_FLAGS = ["--gc-sections", "--as-needed", "-z,defs", "--warn-unresolved-symbols"]
# Linkers and objdump each demangle in their own way, so symbols are matched as they are stored.
REPORTING_FLAGS = ["--no-demangle", "--dependency-file=product.d"]
_COMPLAINT = re.compile(r"ld(\.\w+)?: |error")


def _library_flags(project: Project) -> list[str]:
    flags = []
    for library in project.libraries:
        is_path, file = isinstance(library, Path), file_of(library, project.cflags)
        named = [str(library) if is_path else f"-l{library}"]
        # Nothing refers to an operator's registration, so the linker would leave it out.
        if file and registers_operators(file):
            named = ["-Wl,--push-state,--no-as-needed,--whole-archive", *named, "-Wl,--pop-state"]
        flags += named + (["-Xlinker", "-rpath", "-Xlinker", str(file.parent)] if file else [])
    # Flags such as -fopenmp, -pthread and -L matter to the linker too.
    return [*project.cflags, *flags]


class Linker:
    def __init__(self, toolchain: Toolchain, processes: Processes, scratch: Path) -> None:
        self._toolchain = toolchain
        self._processes = processes
        self._names = (f"parity_link_{number}" for number in itertools.count())
        self._scratch = scratch
        self._child: subprocess.Popen[str] | None = None

    def warm_up(self) -> None:
        """Starts the process that links with libtorch, whose imports take seconds."""
        toolchain, scratch = self._toolchain, self._scratch
        # cpp_extension copes with a CXX of one plain word, so it gets a script under such a name.
        wrapper = scratch / "parity-c++"
        wrapper.write_bytes(os.fsencode(f'#!/bin/sh\nexec {shlex.join(toolchain.compiler)} "$@"\n'))
        wrapper.chmod(0o700)
        environment = {
            "CXX": wrapper.name,
            "PATH": os.pathsep.join([str(scratch), ninja.BIN_DIR, os.environ.get("PATH", "")]),
            "TMPDIR": str(scratch),
            "TORCH_DONT_CHECK_COMPILER_ABI": "1",
        }
        script = f"import runpy; runpy.run_path({link_child.__file__!r}, run_name='__main__')"
        self._child = self._processes.start(
            [sys.executable, "-c", script], environment, cwd=scratch
        )

    def link(
        self, project: Project, objects: Sequence[Path], symbols: Sequence[str], product: Path
    ) -> tuple[Blame, set[str]]:
        """What went wrong, if anything, and the other files that decide the product."""
        folder = product.parent
        torch_lib = str(self._toolchain.torch_lib)
        arguments = [
            *(f"-Wl,{flag}" for flag in [*_FLAGS, *REPORTING_FLAGS, "--version-script=exports"]),
            *map(str, objects),
            *_library_flags(project),
            *["-L", torch_lib, "-Xlinker", "-rpath", "-Xlinker", torch_lib] * project.libtorch,
        ]
        (folder / "exports").write_text(_EXPORTS)
        # In a response file, no shell and no ninja reads the paths.
        quoted = [argument.replace("\\", "\\\\").replace('"', '\\"') for argument in arguments]
        (folder / "arguments").write_text("".join(f'"{text}"\n' for text in quoted), "utf-8")
        link = self._link_with_libtorch if project.libtorch else self._link_plainly
        output = link(render_table(symbols), product)
        if undefined := undefined_symbols(output):
            dumps = [self._processes.run(["objdump", "-tr", str(path)])[1] for path in objects]
            lines = self._demangled("\n".join(undefined.values())).splitlines()
            return blame_link(dumps, symbols, dict(zip(undefined, lines, strict=True))), set()
        if not product.exists():
            complaints = "\n".join(filter(_COMPLAINT.search, output.splitlines()))
            return Blame(shared=last_lines(self._demangled(complaints or output))), set()
        return Blame(), self._inputs(folder / "product.d", project) - set(map(str, objects))

    def _link_plainly(self, table: str, product: Path) -> str:
        (product.parent / "table.cpp").write_text(table)
        command = [*self._toolchain.compiler, "-shared", "-fPIC", "table.cpp", "@arguments"]
        settings = {"LC_ALL": "C", "TMPDIR": str(product.parent)}
        return self._processes.run(
            [*command, "-o", product.name], cwd=product.parent, settings=settings
        )[1]

    def _link_with_libtorch(self, table: str, product: Path) -> str:
        name, torch_lib, ldflags = next(self._names), str(self._toolchain.torch_lib), ["@arguments"]
        if shlex.quote(torch_lib) != torch_lib:
            # cpp_extension appends torch's folder unquoted: end the command before it does.
            ldflags += ["-lc10", "-ltorch_cpu", "-ltorch", "-o", f"{name}.so", "#"]
        request = {"name": name, "table": table, "ldflags": ldflags}
        return self._ask({**request, "folder": str(product.parent), "product": str(product)})

    def _demangled(self, text: str) -> str:
        return self._processes.run(["c++filt"], stdin=text)[1]

    def _inputs(self, depfile: Path, project: Project) -> set[str]:
        # torch's own libraries are huge, and are loaded anew by every run.
        torch_lib = self._toolchain.torch_lib.resolve()
        read = {
            path
            for path in read_by_linker(depfile)
            if not (path.endswith(".so") and Path(path).parent.resolve() == torch_lib)
        }
        # GNU ld and lld list a thin archive without its members.
        for archive in list(filter(is_thin_archive, read)):
            read.update(self._processes.run(["ar", "t", archive])[1].splitlines())
        return read | library_shadows(read, [*self._toolchain.compiler, *project.cflags])

    def _ask(self, request: dict[str, object]) -> str:
        assert self._child and self._child.stdin and self._child.stdout
        lines: list[str] = []
        if self._child.poll() is None:
            print(json.dumps(request), file=self._child.stdin, flush=True)
        for line in self._child.stdout:
            if line.strip() == link_child.DONE:
                return "".join(lines)
            lines.append(line)
        raise ToolchainError(f"torch.utils.cpp_extension failed:\n{last_lines(''.join(lines))}")
