"""Makes a device-side assert in Python cost one call.

The assert leaves the device unusable for the whole process. So the case starts again in a fresh
worker, which takes the error for that call's answer without making the call.
"""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Hashable
from typing import Any

import torch

from parity.core.model.case import Nested, Step, Trial
from parity.core.model.devices import is_assert
from parity.core.model.errors import WorkerLost
from parity.core.model.observation import Answer, Observation
from parity.core.system.forks import WorkerUnusable, earlier
from parity.core.values.snapshot import Snapshot
from parity.core.values.tensors import map_leaves
from parity.engine.sides.accelerator import lasting_error, release_memory


def _content(value: Any) -> Any:
    if isinstance(value, torch.Tensor):
        return hashlib.sha256(Snapshot.of(value).data).digest(), value.stride()
    if isinstance(value, Nested):
        return value.entry.symbol, _content(value.options)
    if isinstance(value, Step):
        parts = value.method, value.mode, value.args, dict(value.kwargs), value.differentiate
        return map_leaves(parts, _content)
    return value


def fingerprint(trial: Trial) -> bytes:
    """The same in each fork that makes this trial."""
    steps = list(map(_content, (trial.construction, *trial.steps)))
    text = repr((trial.seed, trial.default_dtype, trial.make_contiguous, steps))
    return hashlib.sha256(text.encode(errors="replace")).digest()


def contained(call: Callable[[], Answer], key: Callable[[], Hashable], device: str) -> Answer:
    if device == "cpu":
        return call()
    if earlier.fatal_errors and (error := earlier.fatal_errors.get(key())):
        is_refusal = is_assert(error)
        return Observation(error=error) if is_refusal else WorkerLost(f"fails: {error}", "Python")
    try:
        return call()
    finally:
        if error := lasting_error():
            raise WorkerUnusable(key(), error)
        release_memory(device)
