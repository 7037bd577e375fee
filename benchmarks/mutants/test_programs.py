"""The cases of `python -m benchmarks.mutants`, which lists them in the build folder."""

import json
from dataclasses import replace
from pathlib import Path

import parity
from benchmarks.mutants.programs import BUILD, python_of
from parity.ports import cases

# Only verdicts are counted. Locating changes none, and a waived failure is not shrunk.
cases.PORTS = replace(cases.PORTS, make_locator=None, explain=None)
suite = parity.Suite(cpp=BUILD / "programs.h", libtorch=False, allow="size")
for name, cpp, header in json.loads((BUILD / "programs.json").read_text()):
    python = python_of(Path(header))
    suite.function(name, python=python["original"], cpp=cpp, inputs=python["inputs"])
