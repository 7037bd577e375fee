"""The object of a port that is written in Python, in the process that hosts it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import torch
from torch import nn

from parity.core.model.case import Case, Trial
from parity.core.model.errors import CaseError
from parity.core.model.observation import Answer, Observation
from parity.core.values.snapshot import Snapshot, dtype_code
from parity.core.values.wire import Arguments
from parity.engine.sides.inside import offering
from parity.engine.sides.moving import borrow
from parity.engine.sides.original import checksum
from parity.engine.sides.pairing import named_tensors
from parity.engine.sides.python import PythonSide
from parity.engine.sides.training import model_of, read_training
from parity.judge.doubt import Around, plainly

_Named = Iterable[tuple[str, torch.Tensor]]


def _described(tensors: _Named) -> dict[str, tuple[Any, ...]]:
    return {
        name: (dtype_code(t.dtype), t.shape, id(t), t.data_ptr() or id(t), t.requires_grad)
        for name, t in tensors
    }


def _snapshots(tensors: _Named) -> dict[str, Snapshot]:
    return {name: Snapshot.of(tensor, may_spool=True) for name, tensor in tensors}


class PortObject(PythonSide):
    """Lasts from a construction to its release, and answers as cpp/src/executor.cpp does."""

    def __init__(self, case: Case, trial: Trial, device: str) -> None:
        make = trial.python
        made = (lambda: make) if isinstance(make, nn.Module) else make
        super().__init__(case, replace(trial, python=made, steps=()), device)
        self._undo = ExitStack()
        self._checksums: dict[str, int] = {}
        self.has_taken_the_file = False

    def close(self) -> None:
        self._undo.close()
        super().close()

    def _take(self, module: nn.Module) -> None:
        borrow(module, self._undo)
        super()._take(module)

    def make(self, weights_file: str | None) -> Answer:
        with offering(weights_file) as offer:
            built = self._build()
        self.has_taken_the_file = offer.was_asked
        if offer.was_asked and not weights_file:
            raise CaseError(
                "`cpp` asks for parity.weights_file(), but there is none: the case has "
                'weights="own", or the original has no state_dict that safetensors can hold.'
            )
        if not isinstance(built, Observation) or built.raised:
            return built
        if self._trial.is_trace:
            if (model := model_of(self.subject)) is not None:
                self._take(model)
        elif not callable(self.subject):
            if not hasattr(self.subject, "forward"):
                kind = type(self.subject).__name__
                raise CaseError(f"`cpp` makes a {kind}, which has no `__call__` and no `forward`.")
            self.subject = self.subject.forward
        return built

    def for_call(self, trial: Trial, around: Around = plainly) -> PortObject:
        """Readies it for a trial that holds its next step alone."""
        self._trial, self._around = trial, around
        vars(self).pop("_fingerprint", None)
        return self

    def _tensors(self) -> dict[str, torch.Tensor]:
        return named_tensors(self.module) if self.module is not None else {}

    def step(
        self,
        index: int,
        arguments: Arguments,
        like: Observation | None = None,
        backward: bool = True,
    ) -> Answer:
        self._checksums = {name: checksum(tensor) for name, tensor in self._tensors().items()}
        return super().step(index, arguments, like, backward)

    def _observe_module(self, seen: Observation) -> None:
        assert self.module is not None
        parameters = dict(self.module.named_parameters(remove_duplicate=False))
        if self._case.checks.gradients:
            seen.param_grad = {name: self._snapshot(p.grad) for name, p in parameters.items()}
            self.module.zero_grad()
        now = self._tensors().items()
        changed = _snapshots((n, t) for n, t in now if self._checksums.get(n) != checksum(t))
        seen.parameters = {name: changed[name] for name in changed if name in parameters}
        seen.buffers = {name: changed[name] for name in changed if name not in parameters}

    def describe(self) -> Mapping[str, Any] | None:
        """A module without tensors only wraps the port, which keeps its weights elsewhere."""
        if self.module is None or not self._tensors():
            return None
        return {
            "parameters": _described(self.module.named_parameters(remove_duplicate=False)),
            "buffers": _described(self.module.named_buffers(remove_duplicate=False)),
            "training": {name: part.training for name, part in self.module.named_modules()},
            "is_member": self.module is not self.subject,
        }

    def read(self, buffers_only: bool) -> Mapping[str, Snapshot]:
        assert self.module is not None
        buffers = self.module.named_buffers(remove_duplicate=False)
        return _snapshots(buffers if buffers_only else self._tensors().items())

    def read_training(self) -> Mapping[str, Mapping[str, Any]]:
        return read_training(self.subject)

    def load(self, weights: Mapping[str, torch.Tensor]) -> None:
        tensors = self._tensors()
        for name, values in weights.items():
            own = tensors[name].detach()
            self._undo.callback(own.copy_, own.clone())
            own.copy_(values)
