"""One case for every public API of torch.nn, from all the samples that there are for it."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import torch

from parity.case import Case, Checks, Declaration, Declarations, Inexpressible, Mode, Trial
from parity.seeding import isolated, seed_of
from parity.sources.calls import Call, Sample
from parity.surface.python_api import PythonApi, public_apis

if TYPE_CHECKING:
    from parity.sources.nn_api import Adapter

_VARIED_SAMPLES = 2  # of each API


def _modes(api: PythonApi, sample: Sample) -> list[Mode]:
    if sample.construction is None:
        return ["eval"]
    with suppress(Exception):  # the trial itself will compare the refusal
        if any(True for _ in api.target(*sample.construction.args, **sample.construction.kwargs).buffers()):
            return ["eval", "train", "train", "eval"]
    return ["train", "eval"]


def _guessed_sample(adapter: Adapter) -> Sample:
    """For an API that is newer than any recipe, and has no samples in PyTorch either."""
    binder = adapter.pairing.call
    inputs = tuple(torch.randn(2, 4, 6) for name in binder.python.parameters if name not in binder.defaults)
    return Sample(Call(inputs), Call() if adapter.api.is_module else None)


def _trials(adapter: Adapter) -> Iterator[Trial | Inexpressible]:
    from parity.sources import own_samples, upstream_samples, variations
    from parity.sources.nn_api import BadSignature

    api, seed = adapter.api, seed_of(adapter.api.label)
    with isolated(seed, torch.float64):
        own = own_samples.own_samples(adapter.pairing)
    with isolated(seed, torch.float32):
        upstream = list(upstream_samples.valid_samples(api))
        errors = list(upstream_samples.error_samples(api))
    with isolated(seed, torch.float64):
        own = own or upstream[:_VARIED_SAMPLES] or [_guessed_sample(adapter)]
        varied = list(variations.input_variations(own[0]))
        for position, sample in enumerate(own[:_VARIED_SAMPLES]):
            varied += variations.option_variations(adapter.pairing, sample, at_edges=not position)

    # Samples are made in float64, apart from PyTorch's bad inputs, whose dtypes may be the point.
    plan = [(own + upstream, torch.float64, True), (varied, torch.float64, False), (errors, torch.float32, False)]
    for samples, dtype, is_valid in plan:
        for sample in samples:
            seed += 1
            try:
                trial = adapter.trial(sample.construction, [sample.call], _modes(api, sample), seed)
            except BadSignature:
                continue
            if isinstance(trial, Inexpressible):
                yield trial
                continue
            yield replace(trial, default_dtype=dtype, is_risky=not is_valid)
            if is_valid:
                yield replace(trial, default_dtype=torch.float32, cast_from=dtype, is_repeat=True)


def _load(api: PythonApi) -> Case:
    from parity.sources.nn_api import Adapter  # slow to import, and `-m dicts` does without it

    adapter = Adapter(api)
    if not adapter.takes_objects:
        return adapter.case(partial(_trials, adapter), Checks())
    trials = list(_trials(adapter))
    return adapter.case(lambda: trials, Checks())


def survey() -> Declarations:
    return Declarations(
        Declaration(
            f"test_torch_nn_{'module' if api.is_module else 'functional'}_{api.name}",
            api.label,
            Path(__file__),
            1,
            partial(_load, api),
            source="derived",
        )
        for api in public_apis().values()
    )
