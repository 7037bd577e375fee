"""The cases of `python -m benchmarks.search_cost`."""

import os

import parity
from benchmarks.mutants.programs import KERNELS, python_of

headers = sorted((KERNELS / "tuned").glob("*.h"))
suite = parity.Suite(cpp=headers, libtorch=False)
for header in headers:
    python = python_of(header)
    suite.function(
        header.stem,
        python=python["original"],
        cpp=python["CPP"],
        inputs=python["inputs"],
        vary=None if os.environ.get("COST_VARY", "default") else False,
    )
