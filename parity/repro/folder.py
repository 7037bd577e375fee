"""The files of a reproducer."""

from __future__ import annotations

import io
import platform
import re
from pathlib import Path

import torch

from parity.apis.catalogue import find_checkable
from parity.apis.data.samplers import Sampler
from parity.apis.nn.adapter import Adapter
from parity.apis.optim.optimizers import Optimizer
from parity.apis.optim.schedulers import Scheduler
from parity.codegen.template import fill
from parity.model.errors import ParityError
from parity.report.terminal import call_rows
from parity.repro.containers import container_program
from parity.repro.example import Example
from parity.repro.nn_calls import nn_program
from parity.repro.program import Program
from parity.repro.scripts import optimizer_program, sampler_program, scheduler_program
from parity.system.toolchain import Toolchain

_TEMPLATES = Path(__file__).with_name("templates")
_IMPORTS = {
    r"\bcopy\.": "import copy",
    r"\bpartial\(": "from functools import partial",
    r"\bPath\(": "from pathlib import Path",
    "": "import torch",
    r"\bF\.": "import torch.nn.functional as F",
    r"\bnn\.": "from torch import nn",
}
_LOAD = (
    'inputs = torch.load(Path(__file__).with_name("inputs.pt"))',
    'std::ifstream file(REPRO_FOLDER "/inputs.pt", std::ios::binary);',
    "const auto inputs = torch::pickle_load({std::istreambuf_iterator<char>(file), {}}).toGenericDict();",
)


def _program(example: Example) -> Program:
    match api := find_checkable(example.declared.api):
        case Adapter():
            return nn_program(example, api)
        case Optimizer():
            return optimizer_program(example, api)
        case Scheduler():
            return scheduler_program(example, api)
        case Sampler():
            return sampler_program(example, api.label)
    return container_program(example, api.label)


def reproducer(example: Example) -> dict[str, bytes]:
    """By the name of each file."""
    program, toolchain, cause = (
        _program(example),
        Toolchain.from_environment(),
        example.difference.cause,
    )
    title = f"{example.declared.api} differs between Python and C++"
    body = [*_LOAD[:1] * bool(program.saved), *program.python]
    imports = [line for use, line in _IMPORTS.items() if re.search(use, "\n".join(body))]
    python = fill(_TEMPLATES / "repro.py.in", title=title, imports=imports, body=body)
    cpp = fill(
        _TEMPLATES / "main.cpp", title=title, body=[*_LOAD[1:] * bool(program.saved), *program.cpp]
    )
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
        results=[row for row in call_rows([example.difference]) if not row.startswith("  known")],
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
    """A reproducer's names are common ones, so it never replaces a file."""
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
