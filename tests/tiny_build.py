"""Real builds, with the real compiler and linker, of a nearly empty runtime and torch."""

import ctypes
import io
import shutil
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

from parity.build.compiler.build import build
from parity.build.compiler.cache import Cache
from parity.build.compiler.progress import Progress
from parity.core.model.case import Entry, Project
from parity.core.system.toolchain import Toolchain


class TinyBuild:
    def __init__(self, root):
        self.root = root
        self.cache = Cache(root / "cache", 1 << 30)
        self.toolchain = replace(
            Toolchain.from_environment(),
            compiler=(str(root / "c++"),),
            torch_include=root / "torch" / "include",
            runtime=root / "runtime",
        )
        self.torch_header = self.toolchain.frontend_include / "torch" / "torch.h"
        if not root.exists():
            shutil.copytree(Path(__file__).with_name("tiny_runtime"), root / "runtime")
            self.torch_header.parent.mkdir(parents=True)
            self.torch_header.write_text("#pragma once\n#define FROM_TORCH 1\n")
            self.wrap_compiler("")

    def wrap_compiler(self, prologue, compiler="c++"):
        wrapper = self.root / "c++"
        wrapper.write_text(
            f'#!/bin/sh\necho >> "{self.root}/calls"\n{prologue}\nexec {compiler} "$@"\n'
        )
        wrapper.chmod(0o755)

    def compiler_calls(self):
        return (self.root / "calls").read_text().count("\n")

    def build(self, *expressions, project=None):
        project, log = project or Project(), io.StringIO()
        symbols = {f"entry_{text.encode().hex()}": text for text in expressions}
        entries = [
            Entry(s, f'extern "C" int {s}() {{ return {text}; }}\n') for s, text in symbols.items()
        ]
        extension = build({project: entries}, self.toolchain, self.cache, Progress(log))[project]
        self.log = log.getvalue()
        return extension

    def value(self, *expressions, project=None):
        """The sum of the expressions, as the built library computes it."""
        extension = self.build(*expressions, project=project)
        assert extension.library, extension.shared_error
        with extension.library, tempfile.NamedTemporaryFile(dir=self.root, delete=False) as copy:
            shutil.copyfileobj(extension.library, copy)
        return ctypes.CDLL(copy.name).parity_serve()


if __name__ == "__main__":
    tiny = TinyBuild(Path(sys.argv[1]))
    print(tiny.value("40", "2"), tiny.log.count("linking took"))
