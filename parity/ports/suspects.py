"""The known differences that a failing port may have met."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from torch import nn

from parity.core.model.case import Case, Trial
from parity.core.model.result import Cause, Difference
from parity.core.system.files import HEADERS, SOURCES
from parity.engine.replay import Replayer
from parity.engine.sides.training import model_of
from parity.libtorch.traps.audit import of_training
from parity.libtorch.traps.entries import entries
from parity.libtorch.traps.findings import Trap
from parity.libtorch.traps.prediction import of_call
from parity.libtorch.traps.watching import ApiCall, watching

_MOST_STEPS = 3


def _words_in(case: Case) -> set[str]:
    texts = [
        file.read_text("utf-8", "replace")
        for file in case.own_files
        if file.suffix in {*HEADERS, *SOURCES}
    ]
    code = "\n".join([*texts, case.entry.code, case.project.inline_source])
    return {word.removesuffix("Impl") for word in re.findall(r"\w+", code)}


def _fits(finding: Trap, differences: Sequence[Difference]) -> bool:
    """Unless the fault has been located in another layer."""
    places = [item.where for item in differences if item.python_line]
    is_of_call = not finding.api.startswith(("torch::optim", "torch::nn::Module"))
    pattern = rf"(^|\.){re.escape(finding.layer)}\b"
    return not (places and is_of_call and finding.layer) or any(
        re.search(pattern, place) for place in places
    )


def suspects(
    case: Case, trial: Trial, device: str, differences: Sequence[Difference]
) -> tuple[Cause, ...]:
    """Those that an audit of the original finds, in APIs that the C++ names."""
    words = _words_in(case)
    found: list[Trap] = []

    def see(seen: ApiCall) -> None:
        if seen.api.name in words:
            found.extend(of_call(seen))

    @contextmanager
    def audited(subject: Any) -> Iterator[None]:
        with watching(see):
            yield
        held = getattr(subject, "__dict__", {}).values()
        training = of_training(model_of(subject) or nn.Module(), held)
        found.extend(each for each in training if each.api.rpartition("::")[2] in words)

    if steps := range(min(len(trial.steps), _MOST_STEPS)):
        list(Replayer(case, replace(trial, altered=audited), device)(steps, backward=False))
    ids = {each.cause for each in found if each.cause and _fits(each, differences)}
    return tuple(entry.cause for name, entry in entries().items() if name in ids)
