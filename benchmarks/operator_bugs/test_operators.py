"""Each buggy operator and its fix, on the one tidy input and what `vary=True` derives from it."""

import os

import torch

import parity
from benchmarks.operator_bugs.catalogue import BUGS, load

load()
vary = None if os.environ.get("BENCHMARK_DEFAULTS") else True
suite = parity.Suite(devices="cpu")
for bug in BUGS:
    inputs = bug.inputs()
    has_backward = any(torch.is_tensor(value) and value.requires_grad for value in inputs)
    reference = bug.reference if has_backward else torch.no_grad()(bug.reference)
    for version in ("buggy", "fixed"):
        operator = getattr(getattr(torch.ops, version), bug.name)
        suite.function(
            f"{version}_{bug.name}", python=reference, cpp=operator, inputs=[inputs], vary=vary
        )
