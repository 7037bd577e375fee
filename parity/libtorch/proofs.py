"""A case for each workaround, in which its C++ has to agree with Python."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

import parity
from parity.core.model.declarations import Declarations
from parity.libtorch.apis.workarounds import workarounds
from parity.libtorch.known import bundled_known


def proofs(is_avoided: bool = True) -> Declarations:
    """Without the workaround, each has to differ."""
    suite, known = parity.Suite(devices="cpu"), {entry.cause.id for entry in bundled_known()}
    for each in {each.ids: each for name, each in workarounds().items() if name in known}.values():
        suite.function(
            f"test_workaround_{each.ids[0].replace('-', '_')}",
            python=each.python,
            cpp=each.cpp(is_avoided),
            inputs=[each.arguments],
            normalize=each.normalize,
            vary=False,
            xfail=None if is_avoided else "it lacks its workaround",
        )
    file = Path(__file__)
    return Declarations(replace(declared, source="workaround", file=file) for declared in suite)
