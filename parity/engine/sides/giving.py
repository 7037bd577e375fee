"""Gives a port the weights of its original, for parity::weights() and parity::weights_file()."""

from __future__ import annotations

import copy
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import nn

from parity.core.model.case import Case, Port
from parity.core.model.errors import CaseError
from parity.core.system.watchdog import watchdog
from parity.core.values import spool
from parity.core.values.placement import on_cpu
from parity.engine.sides.side import MayTakeFile, Side, TakesWeights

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


def _export(export: Callable[[Any, str], object], subject: Any, path: str) -> None:
    # An exporter may quantize or permute in place, and the original must not follow it.
    with suppress(Exception):  # not every object can be copied
        subject = copy.deepcopy(subject)
    try:
        with watchdog:
            export(subject, path)
    except Exception as error:
        raise CaseError(f"`export` raises {type(error).__name__}: {error}") from error
    if not Path(path).is_file():
        raise CaseError("`export(model, path)` has to write a file at exactly that path.")


def _write_file(port: Port, subject: Any, files: ExitStack) -> str:
    folder = files.enter_context(tempfile.TemporaryDirectory(dir=spool.folder()))
    if port.export is None:
        _save(_state_of(subject), path := f"{folder}/model.safetensors")
    else:
        _export(port.export, subject, path := f"{folder}/model.bin")
    return path


def _offer_file(port: Port, subject: Any, cpp: MayTakeFile, files: ExitStack) -> None:
    path = None
    try:
        path = _write_file(port, subject, files)
    except Exception:
        if port.export is not None:  # otherwise the port may have no use for the file
            raise
    cpp.offer_file(path, files.pop_all())


@contextmanager
def giving_weights(case: Case, subject: Any, cpp: Side) -> Iterator[None]:
    """Around the construction of `cpp`."""
    port = case.port
    with ExitStack() as files:
        if port and port.takes and subject is not None:
            if isinstance(cpp, MayTakeFile):
                _offer_file(port, subject, cpp, files)
            elif isinstance(cpp, TakesWeights):
                if "weights" in port.takes:
                    _give_tensors(_state_of(subject), cpp)
                if "weights_file" in port.takes:
                    cpp.give_file(_write_file(port, subject, files))
        yield
