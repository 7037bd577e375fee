"""Loads the kernels, and writes each with its mutants into one header."""

import re
import runpy
import subprocess
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from benchmarks.mutants.mutations import Mutation, mutations_of

KERNELS = Path(__file__).parent / "kernels"
BUILD = Path(__file__).parents[2] / "build" / "mutants"
_INCLUDE = re.compile(r"^#(include|pragma once).*", re.MULTILINE)


@cache
def python_of(header: Path) -> dict[str, Any]:
    """Its `original`, its `inputs` and its `CPP`."""
    return runpy.run_path(str(header.with_suffix(".py")))


@dataclass(frozen=True)
class Program:
    """A right kernel, or one of its mutants."""

    header: Path
    name: str  # also of its namespace
    mutation: Mutation | None = None

    @property
    def cpp(self) -> str:
        return f"{self.name}::{python_of(self.header)['CPP']}"

    @property
    def code(self) -> str:
        source = self.header.read_text()
        source = self.mutation.applied_to(source) if self.mutation else source
        return f"namespace {self.name} {{\n{_INCLUDE.sub('', source)}\n}}\n"


def header_of(programs: list[Program]) -> str:
    sources = (header.read_text() for header in {program.header for program in programs})
    includes = {found[0] for source in sources for found in _INCLUDE.finditer(source)}
    lines = "".join(f"{line}\n" for line in sorted(includes - {"#pragma once"}))
    return lines + "".join(program.code for program in programs)


def _those_that_compile(programs: list[Program]) -> list[Program]:
    while True:
        text = header_of(programs)
        command = ["c++", "-std=c++20", "-fsyntax-only", "-w", "-xc++", "-"]
        done = subprocess.run(command, input=text, capture_output=True, text=True)
        if not done.returncode:
            return programs
        lines, broken = text.split("\n"), set()
        for number in re.findall(r"<stdin>:(\d+):\d+: +(?:error|required from here)", done.stderr):
            before = "\n".join(lines[: int(number)])
            broken.add(re.findall(r"^namespace ((?:right|mutant)_\w+)", before, re.MULTILINE)[-1])
        if not broken or any(name.startswith("right") for name in broken):
            raise RuntimeError(done.stderr)
        programs = [program for program in programs if program.name not in broken]


def programs_of(half: str, mutants_of_each: int) -> list[Program]:
    programs = []
    for header in sorted((KERNELS / half).glob("*.h")):
        programs.append(Program(header, f"right_{header.stem}"))
        mutations = mutations_of(header.read_text(), header.stem)[:mutants_of_each]
        programs += [
            Program(header, f"mutant_{header.stem}_{number}", mutation)
            for number, mutation in enumerate(mutations)
        ]
    return _those_that_compile(programs)
