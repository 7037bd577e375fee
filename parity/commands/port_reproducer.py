"""The reproducer of a port: a recording of one call that differs, with a copy of the sources."""

from __future__ import annotations

import textwrap
from contextlib import closing
from pathlib import Path
from typing import TextIO

from parity.build.codegen.template import fill
from parity.build.compiler.cache import Cache
from parity.build.compiler.progress import Progress
from parity.commands.session import Session
from parity.core.model.declarations import Declaration
from parity.core.model.errors import ParityError
from parity.core.model.result import Result
from parity.core.system.toolchain import Toolchain
from parity.libtorch.expectations import Expectation
from parity.libtorch.traps.entries import workaround_of
from parity.ports.record.assembly import assemble
from parity.ports.record.folder import Staging
from parity.ports.record.request import Wish, explained
from parity.report.terminal import describe

_SECONDS = 120
_README = Path(__file__).with_name("templates") / "port.md"


def write_port_reproducer(declared: Declaration, folder: Path, log: TextIO) -> None:
    toolchain, name = Toolchain.from_environment(), declared.name
    with (
        closing(Staging(folder)) as staging,
        closing(Session(toolchain, Cache.from_environment(), _SECONDS)) as session,
    ):
        session.load([declared])
        session.build(Progress(log))
        blank, wish = Result(name, name, "cpu", "error"), Wish(staging.root, is_reproducer=True)
        result = explained(
            session.check(declared, blank, Expectation(declared, [], False), wish)[0]
        )
        if not result.recording.startswith("recorded"):
            raise ParityError(f"{name} is {result.recording}.")
        place = f"{declared.file.name}:{declared.line}"
        report = describe(
            result, declared_at=place, rerun="ctest --test-dir build", workaround=workaround_of
        )
        text = fill(
            _README, report=[textwrap.indent(report, "    ")], torch=toolchain.torch_version
        )
        (staging.new / "README.md").write_text(text, "utf-8", errors="backslashreplace")
        assemble(staging, toolchain.runtime, copies_sources=True)
