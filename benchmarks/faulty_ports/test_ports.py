"""The right port of each architecture, and each of its faults, in two dtypes."""

from functools import partial

import torch

import parity
from benchmarks.faulty_ports.catalogue import ARCHITECTURES, FAULTS

suite = parity.Suite(cpp=[f"{name}.h" for name in ARCHITECTURES])
for name, architecture in ARCHITECTURES.items():
    for fault in [None, *(fault for fault in FAULTS if fault.architecture == name)]:
        part = "right" if not fault else "held_out" if fault.is_held_out else "seen"
        for dtype in ["bfloat16"] + ["float32"] * (not (fault and fault.only_in_16_bits)):
            suite.module(
                f"{part}-{fault.name if fault else name}-{dtype}",
                python=partial(architecture.python, getattr(torch, dtype)),
                cpp=f'{architecture.cpp}(parity::weights(), "{fault.name if fault else ""}")',
                inputs=architecture.inputs(getattr(torch, dtype)),
            )
