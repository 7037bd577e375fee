"""Lists the traps that a Python model would meet in libtorch, before any C++ exists."""

from __future__ import annotations

import copy
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch import nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler

from parity.core.values.tensors import tensors_in
from parity.libtorch.traps.findings import Trap, Traps
from parity.libtorch.traps.prediction import of_call, of_optimizer, of_scheduler, of_structure
from parity.libtorch.traps.watching import ApiCall, watching


def _deepcopy_memo(held: list[Any]) -> dict[int, Any]:
    """Returns a substitute for each value that cannot be deep-copied, by the value's id."""
    # The old weight_norm keeps a tensor that has been computed.
    found: dict[int, Any] = {id(t): t.clone() for t in tensors_in(held) if not t.is_leaf}
    for tensor in tensors_in(held):
        if isinstance(tensor, nn.UninitializedBuffer):
            found[id(tensor)] = nn.UninitializedBuffer(device=tensor.device, dtype=tensor.dtype)  # type: ignore[call-arg]
    for value in (value for value in held if not torch.is_tensor(value)):
        try:
            copy.copy(value)
        except TypeError:  # a lock or an open file, which the copy can share
            found[id(value)] = value
    return found


def _eagerly() -> AbstractContextManager[Any]:
    is_compiled = "torch._dynamo" in sys.modules  # which takes a second to import
    return torch.compiler.set_stance("force_eager") if is_compiled else nullcontext()


def run_a_copy(see: Callable[[ApiCall], None], model: nn.Module, args: Any, kwargs: Any) -> None:
    held = [args, kwargs, *(value for part in model.modules() for value in vars(part).values())]
    try:
        model, args, kwargs = copy.deepcopy((model, args, kwargs), _deepcopy_memo(held))
    except TypeError as error:
        raise TypeError(f"audit runs a deep copy of the model, which failed: {error}") from error
    tensors = [*model.parameters(), *tensors_in([args, kwargs])]
    devices = {tensor.device for tensor in tensors if tensor.device.type not in ("cpu", "meta")}
    kind = next((device.type for device in devices), "cpu")
    with torch.random.fork_rng(list(devices), device_type=kind), _eagerly(), watching(see):
        model(*args, **kwargs)


def of_training(model: nn.Module, values: Any) -> list[Trap]:
    """Lists the traps of the optimizers and schedulers among `values`."""
    schedulers = [value for value in values if isinstance(value, LRScheduler)]
    optimizers = [value for value in values if isinstance(value, Optimizer)]
    found = [trap for scheduler in schedulers for trap in of_scheduler(scheduler)]
    for optimizer in dict.fromkeys([*optimizers, *(each.optimizer for each in schedulers)]):
        found += of_optimizer(optimizer, model)
    return found


def audit(model: nn.Module, /, *args: Any, **kwargs: Any) -> Traps:
    """Runs a copy of `model` once, and lists the calls that libtorch gets wrong, refuses or lacks.

    Give `optimizer=` and `scheduler=` to have those judged too.
    """
    if not isinstance(model, nn.Module):
        raise TypeError(f"audit takes an nn.Module, not a {type(model).__name__}.")
    training = [kwargs.pop(name, None) for name in ("optimizer", "scheduler")]
    for value, kind in zip(training, (Optimizer, LRScheduler), strict=True):
        if not isinstance(value, kind | None):
            raise TypeError(f"audit takes an {kind.__name__} there, not a {type(value).__name__}.")
    found: list[Trap] = []
    run_a_copy(lambda seen: found.extend(of_call(seen)), model, args, kwargs)
    return Traps(dict.fromkeys([*found, *of_structure(model), *of_training(model, training)]))
