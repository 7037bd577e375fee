"""One case for every public API, from all the samples that there are for it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import torch

from parity.core.model.calls import Call, Sample
from parity.core.model.case import Case, Checks, Inexpressible, Trial
from parity.core.model.declarations import Declaration, Declarations
from parity.core.values.seeding import isolated, seed_of
from parity.core.values.tensors import tensors_in
from parity.libtorch.apis.catalogue import catalogue, test_name
from parity.libtorch.apis.checkable import BadSignature, Checkable

if TYPE_CHECKING:
    from parity.libtorch.apis.nn.adapter import Adapter

# A module for inputs this wide has millions of weights, so it runs once, in float32.
_WIDE = 512

# A few pooling APIs have a grid of thousands of samples. Past this many, the dtypes take turns.
_IN_BOTH_DTYPES = 200
_ALSO_UNBATCHED = 8  # of our own samples; the later ones are large

Role = Literal["valid", "float32", "float64", "varied", "strided", "refused", "as_given"]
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


def _guessed_sample(adapter: Adapter) -> Sample:
    """Guesses a call for an API that is newer than any recipe, and has no samples in PyTorch."""
    binder = adapter.pairing.call
    inputs = tuple(
        torch.randn(2, 4, 6) for name in binder.python.parameters if name not in binder.defaults
    )
    return Sample(Call(inputs), Call() if adapter.api.is_module else None)


def base_samples(adapter: Adapter) -> tuple[list[Sample], list[Sample]]:
    """Returns valid calls in float64: our own, and PyTorch's."""
    from parity.libtorch.apis import upstream_samples
    from parity.libtorch.apis.nn import own_samples

    with isolated(seed_of(adapter.label), torch.float32):
        upstream = list(upstream_samples.valid_samples(adapter.api))
    with isolated(seed_of(adapter.label), torch.float64):
        own = own_samples.own_samples(adapter.pairing)
        if not (own or upstream):
            own = [_guessed_sample(adapter)]
    return own, upstream


def _samples(adapter: Adapter, seed: int) -> Iterator[tuple[Sample, Role]]:
    from parity.libtorch.apis import upstream_samples
    from parity.libtorch.apis.nn import method_samples, variations

    own, upstream = base_samples(adapter)
    bases = own or upstream
    with isolated(seed, torch.float32):
        refused = list(upstream_samples.error_samples(adapter.api))
    with isolated(seed, torch.float64):
        varied = [
            *variations.input_variations(bases[0]),
            *(
                sample
                for base in own[1:_ALSO_UNBATCHED]
                for sample in islice(variations.input_variations(base), 1)
            ),
            *variations.option_variations(adapter.pairing, bases),
        ]
    with isolated(seed, torch.float32):
        scripts = list(method_samples.scripts(adapter.pairing, bases))
    valid = own + upstream
    yield from ((sample, "valid") for sample in valid[:_IN_BOTH_DTYPES])
    yield from zip(valid[_IN_BOTH_DTYPES:], cycle(_ALTERNATING))
    yield from ((sample, "varied") for sample in varied)
    yield from ((sample, "strided") for sample in variations.strided_variations(bases[0]))
    yield from ((sample, "refused") for sample in refused)
    yield from ((sample, "as_given") for sample in scripts)


def _in_each_dtype(trial: Trial, role: Role) -> Iterator[Trial]:
    """Yields the trial in the dtypes that its role calls for.

    Samples are made in float64, except PyTorch's bad inputs, whose dtypes may be the point.
    """
    single = replace(trial, default_dtype=torch.float32, cast_from=torch.float64)
    # Without running statistics, one mode is enough once the sample itself has run in both.
    brief = trial.steps if len(trial.steps) > 2 else trial.steps[:1]
    inputs = tensors_in(trial.steps[0].args[:1]) if trial.steps and trial.construction else ()
    if role == "as_given":
        yield trial
    elif role == "refused":
        yield replace(trial, default_dtype=torch.float32).with_bad_inputs()
    elif role == "varied":
        yield replace(trial, default_dtype=torch.float64, steps=brief).with_bad_inputs()
    elif role == "strided":
        yield replace(trial, default_dtype=torch.float64, steps=brief, excuses=frozenset())
    elif role == "float64":
        yield replace(trial, default_dtype=torch.float64)
    elif role == "float32" or any(
        tensor.dim() > 1 and tensor.shape[-1] >= _WIDE for tensor in inputs
    ):
        yield replace(single, steps=brief)
    else:
        yield replace(trial, default_dtype=torch.float64)
        yield replace(single, is_repeat=True, steps=brief)


def _adapter_trials(adapter: Adapter, first_seed: int) -> Iterator[Trial | Inexpressible]:
    for seed, (sample, role) in enumerate(_samples(adapter, first_seed), start=first_seed):
        try:
            if sample.script:
                trial = adapter.trial_of(sample, seed)
            else:
                calls = [sample.call] if sample.call else []
                trial = adapter.trial(sample.construction, calls, adapter.usual_modes, seed)
        except BadSignature:
            continue
        if isinstance(trial, Inexpressible):
            yield trial
        else:
            yield from _in_each_dtype(trial, role)


def as_drawn(api: Checkable, sample: Sample, seed: int) -> Trial | Inexpressible:
    """Makes the trial of a sample that may be as wild as those of a search."""
    trial = api.trial_of(sample, seed)
    return trial.with_bad_inputs() if isinstance(trial, Trial) else trial


def _load(label: str) -> Case:
    # Slow to import, and `-m dicts` does without them.
    from parity.libtorch.apis.nn.adapter import Adapter
    from parity.libtorch.apis.regressions import regressions_of
    from parity.libtorch.apis.scripted import Scripted

    api, seed = catalogue()[label](), seed_of(label)

    def trials() -> Iterator[Trial | Inexpressible]:
        if isinstance(api, Adapter):
            yield from _adapter_trials(api, seed)
        elif isinstance(api, Scripted):
            yield from (as_drawn(api, sample, seed) for sample in api.samples(seed))
        yield from (as_drawn(api, sample, own_seed) for sample, own_seed in regressions_of(label))

    if isinstance(api, Adapter) and api.takes_objects:
        made = list(trials())
        return api.case(lambda: made, Checks(skip_ill_typed=True))
    return api.case(trials, Checks(skip_ill_typed=True))


def survey() -> Declarations:
    return Declarations(
        Declaration(test_name(label), label, Path(__file__), 1, partial(_load, label), "derived")
        for label in catalogue()
    )
