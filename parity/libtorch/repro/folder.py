"""The files of a reproducer."""

from __future__ import annotations

import io
import platform
import re
from dataclasses import replace
from pathlib import Path

import torch

from parity.build.codegen.template import fill
from parity.core.model.errors import ParityError
from parity.core.system.toolchain import Toolchain
from parity.libtorch.apis.catalogue import find_checkable
from parity.libtorch.apis.nn.adapter import Adapter
from parity.libtorch.apis.scripted import Scripted
from parity.libtorch.repro.example import Example
from parity.libtorch.repro.nn_calls import nn_program
from parity.libtorch.repro.program import Program
from parity.libtorch.repro.scripts import script_program
from parity.report.terminal import call_rows

_TEMPLATES = Path(__file__).with_name("templates")
_IMPORTS = {
    r"\bcontextlib\.": "import contextlib",
    r"\bcopy\.": "import copy",
    r"\bCounter\(": "from collections import Counter",
    r"\bpartial\(": "from functools import partial",
    r"\bpairwise\(": "from itertools import pairwise",
    r"\bPath\(": "from pathlib import Path",
    "": "import torch",
    r"\bF\.": "import torch.nn.functional as F",
    r"\bnn\.": "from torch import nn",
    r"(?<![\w.])data\.": "from torch.utils import data",
}
_INCLUDES = {
    "at::autocast": "#include <ATen/autocast_mode.h>",
    "make_scope_exit": "#include <c10/util/ScopeExit.h>",
    "": "#include <cstdio>",
    "std::ifstream": "#include <fstream>",
    "std::list<": "#include <list>",
    "std::map<": "#include <map>",
    "std::iota": "#include <numeric>",
    "std::set<": "#include <set>",
    "std::stringstream": "#include <sstream>",
}
_PYTHON_LOAD = 'inputs = torch.load(Path(__file__).with_name("inputs.pt"))'
_CPP_LOAD = (
    'std::ifstream file(REPRO_FOLDER "/inputs.pt", std::ios::binary);',
    "const auto inputs = torch::pickle_load({std::istreambuf_iterator<char>(file), {}}).toGenericDict();",
)


def _program(example: Example) -> Program:
    if isinstance(api := find_checkable(example.declared.api), Adapter):
        return nn_program(example, api)
    assert isinstance(api, Scripted)
    if api.checks.normalize:
        raise ParityError(
            f"{api.label} differs only when Python reads a file that C++ has written, "
            "so it has no pair of programs."
        )
    return script_program(example, api)


def _needed_by(body: list[str], lines_by_use: dict[str, str]) -> list[str]:
    return [line for use, line in lines_by_use.items() if re.search(use, "\n".join(body))]


def _show_sequence(program: Program, template: str) -> list[str]:
    return fill(_TEMPLATES / template).splitlines() if program.shows_sequences else []


def _python_text(program: Program, title: str) -> str:
    body = [_PYTHON_LOAD, *program.python] if program.saved else program.python
    imports, show = _needed_by(body, _IMPORTS), _show_sequence(program, "show_sequence.py.in")
    return fill(
        _TEMPLATES / "repro.py.in", title=title, imports=imports, show_sequence=show, body=body
    )


def _cpp_text(program: Program, title: str) -> str:
    body = [*_CPP_LOAD, *program.cpp] if program.saved else program.cpp
    includes, show = _needed_by(body, _INCLUDES), _show_sequence(program, "show_sequence.cpp")
    return fill(
        _TEMPLATES / "main.cpp", title=title, includes=includes, show_sequence=show, body=body
    )


def reproducer(example: Example) -> dict[str, bytes]:
    """Returns the contents of each file, by its name."""
    program, toolchain = _program(example), Toolchain.from_environment()
    cause = example.difference.cause
    title = f"{example.declared.api} differs between Python and C++"
    python, cpp = _python_text(program, title), _cpp_text(program, title)
    versions = [
        f"torch {toolchain.torch_version}",
        f"Python {platform.python_version()}",
        toolchain.version,
        f"{platform.system()} on {platform.machine()}, on the CPU",
    ]
    issue = fill(
        _TEMPLATES / "issue.md",
        title=title,
        cause=[cause.text if cause else "The cause is not known yet."],
        results=call_rows([replace(example.difference, cause=None)]),
        inputs=[
            "Both read `inputs.pt`, which is attached."
            if program.saved
            else "The inputs are in the code."
        ],
        python=[python.rstrip()],
        cpp=[cpp.rstrip()],
        versions=[f"- {line}" for line in versions],
    )
    cmake = fill(_TEMPLATES / "CMakeLists.txt", torch_root=str(toolchain.torch_lib.parent))
    texts = {"repro.py": python, "main.cpp": cpp, "CMakeLists.txt": cmake, "issue.md": issue}
    files = {name: text.encode() for name, text in texts.items()}
    if program.saved:
        torch.save(program.saved, saved := io.BytesIO())
        files["inputs.pt"] = saved.getvalue()
    return files


def require_free(folder: Path) -> None:
    """Refuses a folder that has one of a reproducer's files, whose names are common ones."""
    names = ("repro.py", "main.cpp", "CMakeLists.txt", "issue.md", "inputs.pt")
    if taken := [name for name in names if (folder / name).exists()]:
        raise ParityError(f"{folder / taken[0]} exists already. Give --out another folder.")


def write_reproducer(example: Example, folder: Path) -> list[str]:
    files = reproducer(example)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name, contents in files.items():
            (folder / name).write_bytes(contents)
    except OSError as error:
        raise ParityError(f"{folder} cannot be written: {error.strerror}.") from error
    return list(files)
