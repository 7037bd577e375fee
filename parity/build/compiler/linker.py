"""Links objects and a table of entries into one extension."""

import re
import shlex
from collections.abc import Sequence
from pathlib import Path

from parity.build.codegen.unit import render_table
from parity.build.compiler import emulation, tracing
from parity.build.compiler.dependencies import is_thin_archive, library_shadows, read_by_linker
from parity.build.compiler.diagnostics import Attribution, blame_link, last_lines, undefined_symbols
from parity.build.compiler.extension import link_extension
from parity.core.model.case import Project
from parity.core.system.libraries import file_of, link_arguments
from parity.core.system.processes import Processes
from parity.core.system.toolchain import Toolchain

# Little is exported, so an edited inline function never loses to libtorch's copy.
_EXPORTS = "{ global: parity_serve; parity_tap_sink; local: *; };"
_FLAGS = ["--gc-sections", "--as-needed", "-z,defs", "--warn-unresolved-symbols"]
# Linkers and objdump each demangle in their own way, so symbols are matched as they are stored.
REPORTING_FLAGS = ["--no-demangle", "--dependency-file=product.d"]
_COMPLAINT = re.compile(r"ld(\.\w+)?: |error")


def _library_flags(project: Project) -> list[str]:
    files = (file_of(library, project.cflags) for library in project.libraries)
    folders = dict.fromkeys(str(file.parent) for file in files if file)
    return [
        *project.cflags,  # such as -fopenmp, -pthread and -L, which matter to the linker too
        *map(str, link_arguments(project.libraries, project.cflags)),
        *(word for folder in folders for word in ("-Xlinker", "-rpath", "-Xlinker", folder)),
    ]


def _advice(output: str, project: Project) -> str:
    if "-fPIC" not in output:
        return ""
    folder = shlex.quote(str(project.target.build_folder)) if project.target else "BUILD_FOLDER"
    command = f"cmake -DCMAKE_POSITION_INDEPENDENT_CODE=ON {folder}"
    return f"\nA static library must be position-independent. With CMake, run `{command}`."


class Linker:
    def __init__(self, toolchain: Toolchain, processes: Processes) -> None:
        self._toolchain = toolchain
        self._processes = processes

    def link(
        self, project: Project, objects: Sequence[Path], symbols: Sequence[str], product: Path
    ) -> tuple[Attribution, set[str]]:
        """Links `product`. Returns what went wrong, and the other files that decide it."""
        folder = product.parent
        torch_lib = str(self._toolchain.torch_lib)
        arguments = [
            *(f"-Wl,{flag}" for flag in [*_FLAGS, *REPORTING_FLAGS, "--version-script=exports"]),
            *map(str, objects),
            *_library_flags(project),
        ]
        if project.is_traced:
            arguments += tracing.LINKER_FLAGS
        if project.runs_kernels:
            arguments += emulation.LINKER_FLAGS
        if project.libtorch:
            arguments += ["-L", torch_lib, "-Xlinker", "-rpath", "-Xlinker", torch_lib]
        (folder / "exports").write_text(_EXPORTS)
        # In a response file, no shell and no ninja reads the paths.
        quoted = [argument.replace("\\", "\\\\").replace('"', '\\"') for argument in arguments]
        (folder / "arguments").write_text("".join(f'"{text}"\n' for text in quoted), "utf-8")
        if project.libtorch:
            output = link_extension(render_table(symbols), product, self._toolchain)
        else:
            output = self._link_plainly(render_table(symbols), product)
        if undefined := undefined_symbols(output):
            dumps = [self._processes.run(["objdump", "-tr", str(path)])[1] for path in objects]
            lines = self._demangled("\n".join(undefined.values())).splitlines()
            return blame_link(dumps, symbols, dict(zip(undefined, lines, strict=True))), set()
        if not product.exists():
            complaints = "\n".join(filter(_COMPLAINT.search, output.splitlines()))
            shown = last_lines(self._demangled(complaints or output))
            return Attribution(shared=shown + _advice(output, project)), set()
        return Attribution(), self._inputs(folder / "product.d", project) - set(map(str, objects))

    def _link_plainly(self, table: str, product: Path) -> str:
        (product.parent / "table.cpp").write_text(table)
        command = [*self._toolchain.compiler, "-shared", "-fPIC", "table.cpp", "@arguments"]
        settings = {"LC_ALL": "C", "TMPDIR": str(product.parent)}
        return self._processes.run(
            [*command, "-o", product.name], cwd=product.parent, settings=settings
        )[1]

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
