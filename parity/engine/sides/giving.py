"""Gives a port the weights of its original, for parity::weights() and parity::weights_file()."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

import safetensors.torch
import torch
from torch import nn

from parity.core.model.case import Case
from parity.core.model.errors import CaseError
from parity.core.values import spool
from parity.core.values.placement import on_cpu
from parity.engine.sides.side import Side, TakesWeights

BATCH_BYTES = 1 << 25  # of weights in one request


def modules_in(subject: Any) -> dict[str, nn.Module]:
    """By their attributes. The object itself has no name."""
    if isinstance(subject, nn.Module):
        return {"": subject}
    attributes = getattr(subject, "__dict__", {})
    return {name: value for name, value in attributes.items() if isinstance(value, nn.Module)}


def _state_of(subject: Any) -> dict[str, torch.Tensor]:
    if hasattr(subject, "state_dict"):
        state = subject.state_dict()
    elif len(modules := modules_in(subject)) == 1:
        state = next(iter(modules.values())).state_dict()
    else:
        state = nn.ModuleDict(modules).state_dict()
    if tensors := {name: t.detach() for name, t in state.items() if isinstance(t, torch.Tensor)}:
        return tensors
    raise CaseError(
        f"`cpp` asks for weights, but Python's {type(subject).__name__} has no state_dict() with "
        "tensors in it, and holds no module that has one."
    )


def _first_names(state: Mapping[str, torch.Tensor]) -> dict[str, str]:
    """For each name, the first under which its tensor is there."""
    first: dict[Any, str] = {}
    return {
        name: first.setdefault((t.data_ptr(), t.shape, t.stride(), t.dtype), name)
        for name, t in state.items()
    }


def _give_tensors(state: Mapping[str, torch.Tensor], cpp: TakesWeights) -> None:
    batch: dict[str, torch.Tensor | str] = {}
    size = 0
    for name, first in _first_names(state).items():
        tensor = state[name]
        batch[name] = first if first != name else on_cpu(tensor) if tensor.is_cpu else tensor
        if (size := size + tensor.nbytes) > BATCH_BYTES:
            cpp.give(batch)
            batch, size = {}, 0
    cpp.give(batch)


def _save(state: Mapping[str, torch.Tensor], path: str) -> None:
    """The format has no ties, and its writer refuses tensors that share memory."""
    storages: set[int] = set()
    apart = {}
    for name, tensor in state.items():
        is_shared = (storage := tensor.untyped_storage().data_ptr()) in storages
        storages.add(storage)
        apart[name] = tensor.to("cpu", copy=is_shared).contiguous()
    safetensors.torch.save_file(apart, path)


@contextmanager
def giving_weights(case: Case, subject: Any, cpp: Side) -> Iterator[None]:
    """Around the construction of `cpp`."""
    takes = case.port.takes if case.port and subject is not None else frozenset()
    with ExitStack() as files:
        if takes and isinstance(cpp, TakesWeights):
            state = _state_of(subject)
            if "weights" in takes:
                _give_tensors(state, cpp)
            if "weights_file" in takes:
                folder = files.enter_context(tempfile.TemporaryDirectory(dir=spool.folder()))
                _save(state, path := f"{folder}/model.safetensors")
                cpp.give_file(path)
        yield
