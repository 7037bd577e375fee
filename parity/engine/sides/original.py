"""The Python side of a port's module or trace. The user may hold the module, so it is restored."""

from __future__ import annotations

import zlib
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial

import torch
from torch import nn

from parity.core.model.case import Case, Trial
from parity.core.model.errors import CaseError
from parity.core.model.observation import Answer, Observation
from parity.core.values.crossing import plain_argument
from parity.core.values.positions import Positions
from parity.core.values.snapshot import Snapshot, dense_on_cpu, raw_bytes
from parity.core.values.wire import Arguments
from parity.engine.sides.giving import modules_in
from parity.engine.sides.moving import borrow
from parity.engine.sides.pairing import Weight, named_tensors, needs_noise
from parity.engine.sides.python import PythonSide, weight_noise
from parity.engine.sides.training import model_of
from parity.judge.doubt import Around, plainly


def checksum(tensor: torch.Tensor) -> int:
    dense = dense_on_cpu(tensor)
    return zlib.crc32(raw_bytes(dense, dense.numel()))


class Original(PythonSide):
    """Observes only the paired weights, in C++'s layout, and of their values only the changes.

    A replay is given the `weights` that the first run has paired.
    """

    def __init__(
        self,
        case: Case,
        trial: Trial,
        device: str,
        around: Around = plainly,
        reseed: int = 0,
        weights: Sequence[Weight] | None = None,
    ) -> None:
        super().__init__(case, trial, device, around, reseed)
        self._weights = weights or ()
        self._positions: dict[str, Positions] = {}
        self._checksums: dict[str, int] = {}
        self._gradients: dict[str, Snapshot] = {}
        self._undo = ExitStack()

    def close(self) -> None:
        self._undo.close()
        super().close()

    def arguments(self, index: int) -> Arguments:
        """In C++'s order, which only the Python object knows."""
        step, subject = self._trial.steps[index], self.subject
        if step.method not in self._positions:
            name = step.method or "forward"
            if not (hasattr(type(subject), name) or hasattr(subject, name)):
                raise CaseError(f"Python's {type(subject).__name__} has no attribute `{name}`.")
            is_property = isinstance(getattr(type(subject), name, None), property)
            target = None if is_property else getattr(subject, name)
            self._positions[step.method] = Positions(target if callable(target) else lambda: None)
        args = tuple(plain_argument(value, "") for value in step.args)
        kwargs = {name: plain_argument(value, "") for name, value in step.kwargs.items()}
        return Arguments(self._trial, self._positions[step.method].bound(step, args, kwargs))

    def construct(self) -> Answer:
        built = self._build()
        if isinstance(built, Observation) and built.error:
            raise CaseError(
                f"`python` raises {built.error}. It is called with no arguments to make the object."
            )
        model = model_of(self.subject) if self._trial.is_trace else None
        # Lazy layers have no weights to pair yet.
        if model is not None and not any(map(nn.parameter.is_lazy, model.parameters())):
            self._take(model)
        if self._case.port and self._case.port.takes:
            self._vary_constant_weights()
        if not (self._weights and self.module is not None and self._case.port):
            return built
        self.use(self._weights)
        return self.state() if self._case.port.weights == "own" else built

    def _vary_constant_weights(self) -> None:
        generator = torch.Generator().manual_seed(self._trial.seed)
        for module in modules_in(self.subject).values():
            for name, tensor in named_tensors(module).items():
                if needs_noise(name, tensor):
                    self._undo.callback(setattr, tensor, "data", tensor.data)
                    tensor.data = tensor.detach() + weight_noise(tensor, generator)

    def _freeze(self) -> None:
        """A parameter without a partner has no gradient to compare, and one would cost as much
        memory as the weights.
        """
        if self.module is None:
            return
        for parameter in self.module.parameters():
            self._undo.callback(parameter.requires_grad_, parameter.requires_grad)
            parameter.requires_grad_(False)

    def state(self) -> Observation:
        """With all the paired tensors as its parameters."""
        return Observation(
            parameters={w.name: self.snapshot_as_cpp(w, t) for w, t in self.paired()}
        )

    def _take(self, module: nn.Module) -> None:
        if any(map(nn.parameter.is_lazy, named_tensors(module).values())):
            raise CaseError("The Python module has lazy layers. Call it once before returning it.")
        borrow(module, self._undo)
        super()._take(module)

    def use(self, weights: Sequence[Weight]) -> None:
        """Takes the paired weights, and readies them for the steps."""
        assert self.module is not None and self._case.port
        self._weights, port = weights, self._case.port
        tensors, generator = named_tensors(self.module), torch.Generator()
        generator.manual_seed(self._trial.seed)
        is_copied = (port.kind, port.weights) == ("module", "copy")
        for weight in weights:
            if weight.needs_noise and is_copied:
                tensor = tensors[weight.name]
                tensor.data = tensor.detach() + weight_noise(tensor, generator)
        # All the gradients at once would be as large as the model.
        for weight, leaf in self.paired():
            if weight.kind == "parameter" and leaf.requires_grad and self._case.checks.gradients:
                hook = leaf.register_post_accumulate_grad_hook(partial(self._take_gradient, weight))
                self._undo.callback(hook.remove)

    def _take_gradient(self, weight: Weight, leaf: torch.Tensor) -> None:
        assert leaf.grad is not None
        gradient, leaf.grad = weight.links[0].transform(leaf.grad), None
        if earlier := self._gradients.get(weight.name):
            gradient, start = dense_on_cpu(gradient), 0
            for part in earlier.parts():
                gradient.view(-1)[start : start + len(part)] += torch.tensor(part)
                start += len(part)
        total = Snapshot.of(gradient, may_spool=True)
        self._gradients[weight.name] = total.placed_as(earlier) if earlier else total

    def snapshot_as_cpp(self, weight: Weight, tensor: torch.Tensor) -> Snapshot:
        return Snapshot.of(weight.links[0].transform(tensor.detach()), may_spool=True)

    def paired(self) -> list[tuple[Weight, torch.Tensor]]:
        tensors = named_tensors(self.module) if self.module is not None else {}
        return [
            (weight, tensors[weight.name]) for weight in self._weights if weight.name in tensors
        ]

    def step(
        self,
        index: int,
        arguments: Arguments,
        like: Observation | None = None,
        backward: bool = True,
    ) -> Answer:
        self._checksums = {weight.name: checksum(tensor) for weight, tensor in self.paired()}
        self._gradients = {}
        port = self._case.port
        if port and port.takes and port.kind == "module" and not (index or self._weights):
            self._freeze()
        return super().step(index, arguments, like, backward)

    def _observe_module(self, observation: Observation) -> None:
        gradients: dict[str, Snapshot | None] = {}
        changed: dict[str, dict[str, Snapshot]] = {"parameter": {}, "buffer": {}}
        for weight, tensor in self.paired():
            if weight.kind == "parameter" and tensor.requires_grad and self._case.checks.gradients:
                gradients[weight.name] = self._gradients.pop(weight.name, None)
            if self._checksums.get(weight.name) != checksum(tensor):
                changed[weight.kind][weight.name] = self.snapshot_as_cpp(weight, tensor)
        observation.param_grad = gradients
        observation.parameters, observation.buffers = changed["parameter"], changed["buffer"]
