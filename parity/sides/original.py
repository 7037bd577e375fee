"""The Python side of a port's module or trace. The user may hold the module, so it is restored."""

from __future__ import annotations

import zlib
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any

import torch
from torch import nn

from parity.model.case import Step
from parity.model.errors import CaseError
from parity.model.observation import Observation
from parity.sides.reference import Reference, weight_noise
from parity.sides.weights import Weight, named_tensors
from parity.values.snapshot import Snapshot, dense_on_cpu, raw_bytes
from parity.values.wire import Arguments

STATISTICS = ("running_mean", "running_var")


def _checksum(tensor: torch.Tensor) -> int:
    dense = dense_on_cpu(tensor)
    return zlib.crc32(raw_bytes(dense, dense.numel()))


def _is_constant(tensor: torch.Tensor) -> bool:
    return tensor.numel() > 0 and bool(torch.eq(*torch.aminmax(tensor.detach())))


class Original(Reference, ExitStack):
    """Observes only the paired weights, in C++'s layout, and of their values only the changes."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        Reference.__init__(self, *args, **kwargs)
        ExitStack.__init__(self)
        self._weights: Sequence[Weight] = ()
        self._checksums: dict[str, int] = {}
        self._gradients: dict[str, Snapshot] = {}
        self.callback(self._forget)

    def _forget(self) -> None:
        self.subject = self.module = None

    def build(self) -> None:
        step = self._trial.construction
        assert step
        if error := self._build(step, Arguments(self._trial, step)).error:
            raise CaseError(
                f"`python` raises {error}. It is called with no arguments, to make the object."
            )
        if self.module is None:
            return
        if any(map(nn.parameter.is_lazy, named_tensors(self.module).values())):
            raise CaseError("The Python module has lazy layers. Call it once before returning it.")
        for part in self.module.modules():
            self.callback(setattr, part, "training", part.training)
            if getattr(part, "max_norm", None) and isinstance(part, nn.Embedding | nn.EmbeddingBag):
                self._replace_data(part.weight, part.weight.detach().clone())  # which it rescales
            for name, buffer in part.named_buffers(recurse=False):
                self.callback(setattr, part, name, buffer)
        for buffer in self.module.buffers():
            self._replace_data(buffer, buffer.detach().clone())
        for parameter in self.module.parameters():
            self.callback(setattr, parameter, "grad", parameter.grad)
            parameter.grad = None

    def _replace_data(self, tensor: torch.Tensor, data: torch.Tensor) -> None:
        self.callback(setattr, tensor, "data", tensor.data)
        tensor.data = data

    def use(self, weights: Sequence[Weight]) -> None:
        """Takes the paired weights, and readies them for the steps."""
        assert self.module is not None and self._case.port
        self._weights, port = weights, self._case.port
        tensors, generator = named_tensors(self.module), torch.Generator()
        generator.manual_seed(self._trial.seed)
        for weight in weights if (port.kind, port.weights) == ("module", "copy") else ():
            tensor = tensors[weight.name]
            is_learned = weight.kind == "parameter" or weight.name.endswith(STATISTICS)
            if is_learned and tensor.is_floating_point() and _is_constant(tensor):
                self._replace_data(tensor, tensor.detach() + weight_noise(tensor, generator))
        if self._widen:
            self._widen_module(self.module)
        if self._case.checks.gradients:
            self._take_gradients_early(self.module, {id(tensors[w.name]): w for w in weights})

    def _widen_module(self, module: nn.Module) -> None:
        def cast(tensor: torch.Tensor, dtype: torch.dtype) -> None:
            tensor.grad, tensor.data = None, tensor.data.to(dtype)

        for tensor in named_tensors(module).values():
            if tensor.is_floating_point():
                self.callback(cast, tensor, tensor.dtype)  # which loses nothing
                cast(tensor, torch.float64)

    def _take_gradients_early(self, module: nn.Module, weights: Mapping[int, Weight]) -> None:
        """All the gradients at once would be as large as the model."""
        seen = set()
        for part in module.modules():
            for name, leaf in list(part.named_parameters(recurse=False, remove_duplicate=False)):
                if not (leaf.requires_grad and (weight := weights.get(id(leaf)))):
                    continue
                if id(leaf) in seen and not self._widen:
                    continue
                # Autograd holds three copies of a tied gradient, so each use gets its own leaf.
                if id(leaf) in seen:
                    self.callback(setattr, part, name, leaf)
                    setattr(part, name, leaf := nn.Parameter(leaf.detach()))
                seen.add(id(leaf))
                hook = leaf.register_post_accumulate_grad_hook(partial(self._take_gradient, weight))
                self.callback(hook.remove)

    def _take_gradient(self, weight: Weight, leaf: torch.Tensor) -> None:
        assert leaf.grad is not None
        gradient, leaf.grad = weight.links[0].transform(leaf.grad), None
        if earlier := self._gradients.get(weight.name):
            gradient, start = dense_on_cpu(gradient), 0
            for part in earlier.parts():
                gradient.view(-1)[start : start + len(part)] += torch.tensor(part)
                start += len(part)
        self._gradients[weight.name] = Snapshot.of(gradient, may_spool=True)

    def snapshot_as_cpp(self, weight: Weight, tensor: torch.Tensor) -> Snapshot:
        return Snapshot.of(weight.links[0].transform(tensor.detach()), may_spool=True)

    def _paired(self) -> list[tuple[Weight, torch.Tensor]]:
        tensors = named_tensors(self.module) if self.module is not None else {}
        return [
            (weight, tensors[weight.name]) for weight in self._weights if weight.name in tensors
        ]

    def step(
        self, step: Step, arguments: Arguments, seed: int, like: Any = None, backward: bool = True
    ) -> Observation:
        self._checksums = {weight.name: _checksum(tensor) for weight, tensor in self._paired()}
        self._gradients = {}
        return super().step(step, arguments, seed, like, backward)

    def _observe_module(self, observation: Observation) -> None:
        gradients: dict[str, Snapshot | None] = {}
        changed: dict[str, dict[str, Snapshot]] = {"parameter": {}, "buffer": {}}
        for weight, tensor in self._paired():
            if weight.kind == "parameter" and tensor.requires_grad and self._case.checks.gradients:
                gradients[weight.name] = self._gradients.pop(weight.name, None)
            if self._checksums.get(weight.name) != _checksum(tensor):
                changed[weight.kind][weight.name] = self.snapshot_as_cpp(weight, tensor)
        observation.param_grad = gradients
        observation.parameters, observation.buffers = changed["parameter"], changed["buffer"]
