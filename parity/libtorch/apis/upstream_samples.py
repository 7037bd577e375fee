"""Samples from PyTorch's OpInfo, ModuleInfo and OptimizerInfo, in the installed wheel."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from typing import Any

import torch

from parity.core.model.calls import Call, Sample
from parity.libtorch.apis.upstream import reading_test_data
from parity.libtorch.surface.python_api import PythonApi

_PREFIX = "nn.functional."
# OpInfo wraps these to put the weight first.
_WEIGHT_FIRST = {"embedding", "embedding_bag"}


@cache
def _infos() -> dict[str, list[Any]]:
    with reading_test_data():
        from torch.testing._internal.common_methods_invocations import op_db
        from torch.testing._internal.common_modules import module_db

    infos = defaultdict(list)
    for info in op_db:
        for name in (info.name, *(alias.name for alias in info.aliases)):
            # One without dtypes runs on accelerators only, and repeats another's samples.
            if name.startswith(_PREFIX) and info.dtypes:
                infos[name.removeprefix(_PREFIX)].append(info)
    for info in module_db:
        infos[info.module_cls.__name__].append(info)
    return infos


def optimizer_options(kind: type) -> list[dict[str, Any]]:
    """Lists OptimizerInfo's configurations, and those of its bad inputs that are bad options."""
    with reading_test_data():
        from torch.testing._internal.common_optimizers import optim_db

    found = []
    for info in (info for info in optim_db if info.optim_cls is kind):
        errors = info.optim_error_inputs_func(device="cpu", dtype=torch.float64)
        bad = [error.optimizer_error_input for error in errors]
        found += [*info.optim_inputs_func(device="cpu"), *(i for i in bad if i.params is None)]
    return [given.kwargs for given in found]


def _of_function(api: PythonApi, sample: Any) -> Sample:
    args = (sample.input, *sample.args)
    if api.name in _WEIGHT_FIRST:
        args = (args[1], args[0], *args[2:])
    return Sample(Call(args, sample.kwargs))


def _of_module(sample: Any) -> Sample:
    built, called = sample.constructor_input, sample.forward_input
    return Sample(
        Call(called.args, called.kwargs) if called else None, Call(built.args, built.kwargs)
    )


def _infos_of(api: PythonApi) -> list[Any]:
    return [] if api.namespace else _infos()[api.name]


def valid_samples(api: PythonApi) -> Iterator[Sample]:
    """Yields PyTorch's samples, in float64 where the API takes that."""
    for info in _infos_of(api):
        if api.is_module:
            made = info.module_inputs_func(info, "cpu", torch.float64, False, True)
            yield from map(_of_module, made)
        else:
            dtype = min(info.dtypes, key=lambda dtype: (dtype != torch.float64, -dtype.itemsize))
            for sample in info.sample_inputs_func(info, "cpu", dtype, False):
                yield _of_function(api, sample)


def error_samples(api: PythonApi) -> Iterator[Sample]:
    for info in _infos_of(api):
        if api.is_module and info.module_error_inputs_func:
            made = info.module_error_inputs_func(info, "cpu", torch.float32, False, True)
            yield from (_of_module(error.module_error_input) for error in made)
        elif not api.is_module and info.error_inputs_func:
            made = info.error_inputs_func(info, "cpu")
            yield from (_of_function(api, error.sample_input) for error in made)
