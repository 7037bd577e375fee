"""One case for every public API of torch.nn, from all the samples that there are for it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import cycle
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import torch

from parity.case import Case, Checks, Declaration, Declarations, Inexpressible, Mode, Trial
from parity.seeding import isolated, seed_of
from parity.sources.calls import Call, Sample
from parity.surface.python_api import PythonApi, public_apis
from parity.tensors import tensors_in

if TYPE_CHECKING:
    from parity.sources.nn_api import Adapter

# A module for inputs this wide has millions of weights, so it runs once, in float32.
_WIDE = 512

# A few pooling APIs have a grid of thousands of samples. Past this many, the dtypes take turns.
_IN_BOTH_DTYPES = 200

Role = Literal["valid", "float32", "float64", "varied", "refused"]
# An odd period, so that no axis of a grid keeps one dtype.
_ALTERNATING: tuple[Role, ...] = (
    "float32",
    "float64",
    "float32",
    "float64",
    "float64",
    "float32",
    "float64",
)


def _modes(adapter: Adapter) -> list[Mode]:
    if not adapter.api.is_module:
        return ["eval"]
    # Running statistics show their rule only from the second update on.
    return (
        ["eval", "train", "train", "eval"]
        if "momentum" in adapter.pairing.defaults
        else ["train", "eval"]
    )


def _guessed_sample(adapter: Adapter) -> Sample:
    """For an API that is newer than any recipe, and has no samples in PyTorch either."""
    binder = adapter.pairing.call
    inputs = tuple(
        torch.randn(2, 4, 6) for name in binder.python.parameters if name not in binder.defaults
    )
    return Sample(Call(inputs), Call() if adapter.api.is_module else None)


def _samples(adapter: Adapter, seed: int) -> Iterator[tuple[Sample, Role]]:
    from parity.sources import own_samples, upstream_samples, variations

    with isolated(seed, torch.float32):
        upstream = list(upstream_samples.valid_samples(adapter.api))
        refused = list(upstream_samples.error_samples(adapter.api))
    with isolated(seed, torch.float64):
        own = own_samples.own_samples(adapter.pairing)
        bases = own or upstream or [_guessed_sample(adapter)]
        varied = [
            *variations.input_variations(bases[0]),
            *variations.option_variations(adapter.pairing, bases),
        ]
    valid = own + upstream or bases
    yield from ((sample, "valid") for sample in valid[:_IN_BOTH_DTYPES])
    yield from zip(valid[_IN_BOTH_DTYPES:], cycle(_ALTERNATING))
    yield from ((sample, "varied") for sample in varied)
    yield from ((sample, "refused") for sample in refused)


def _in_each_dtype(trial: Trial, role: Role) -> Iterator[Trial]:
    """Samples are made in float64, except PyTorch's bad inputs, whose dtypes may be the point."""
    single = replace(trial, default_dtype=torch.float32, cast_from=torch.float64)
    # Without running statistics, one mode is enough once the sample itself has run in both.
    brief = trial.steps if len(trial.steps) > 2 else trial.steps[:1]
    inputs = tensors_in(trial.steps[0].args[:1]) if trial.steps and trial.construction else ()
    if role == "refused":
        yield replace(trial, default_dtype=torch.float32, is_risky=True)
    elif role == "varied":
        yield replace(trial, default_dtype=torch.float64, is_risky=True, steps=brief)
    elif role == "float64":
        yield replace(trial, default_dtype=torch.float64)
    elif role == "float32" or any(
        tensor.dim() > 1 and tensor.shape[-1] >= _WIDE for tensor in inputs
    ):
        yield replace(single, steps=brief)
    else:
        yield replace(trial, default_dtype=torch.float64)
        yield replace(single, is_repeat=True, steps=brief)


def _trials(adapter: Adapter) -> Iterator[Trial | Inexpressible]:
    from parity.sources.nn_api import BadSignature

    first_seed, modes = seed_of(adapter.api.label), _modes(adapter)
    for seed, (sample, role) in enumerate(_samples(adapter, first_seed), start=first_seed):
        try:
            trial = adapter.trial(
                sample.construction, [sample.call] if sample.call else [], modes, seed
            )
        except BadSignature:
            continue
        yield from [trial] if isinstance(trial, Inexpressible) else _in_each_dtype(trial, role)


def _load(api: PythonApi) -> Case:
    from parity.sources.nn_api import Adapter  # slow to import, and `-m dicts` does without it

    adapter = Adapter(api)
    if not adapter.takes_objects:
        return adapter.case(partial(_trials, adapter), Checks(skip_ill_typed=True))
    trials = list(_trials(adapter))
    return adapter.case(lambda: trials, Checks(skip_ill_typed=True))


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
