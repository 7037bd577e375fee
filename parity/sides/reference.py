"""The Python side of a trial. cpp/src/executor.cpp does the same steps in C++."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import nn

from parity.model.case import Case, Nested, Replaced, Step, Trial
from parity.model.errors import CaseError
from parity.model.observation import Observation
from parity.values.crossing import plain_result
from parity.values.snapshot import Snapshot
from parity.values.tensors import map_leaves, tensors_in
from parity.values.wire import Arguments, Packed, may_draw_otherwise

_WEIGHT_NOISE = 0.1
_WIDER = {
    **dict.fromkeys((torch.float16, torch.bfloat16, torch.float32), torch.float64),
    torch.complex64: torch.complex128,
}
_JITTER = 1e-14
# Apart from the default generator, whose draws belong to the code under test.
_OWN_GENERATOR = torch.Generator()


def weight_noise(like: torch.Tensor, generator: torch.Generator) -> torch.Tensor:
    """Fresh weights are often all ones or zeros, which would hide a term that one side drops."""
    drawn = torch.randn(like.shape, generator=generator, dtype=like.dtype)
    return drawn.to(like.device) * _WEIGHT_NOISE


def _message(error: Exception) -> str:
    return f"{type(error).__name__}: {error}"


def _backward(output: Any, seed: int) -> None:
    roots, cotangents = [], []
    for number, tensor in enumerate(tensors_in(output), start=seed + 1):
        if tensor.requires_grad:
            wide = torch.complex128 if tensor.is_complex() else torch.float64
            generator = _OWN_GENERATOR.manual_seed(number)
            drawn = torch.randn(tensor.shape, generator=generator, dtype=wide)
            roots.append(tensor)
            cotangents.append(drawn.to(tensor.device, tensor.dtype))
    if roots:
        # What Tensor.backward calls, after a shape check that spends 0.7 s importing sympy.
        torch.autograd.Variable._execution_engine.run_backward(
            tuple(roots),
            tuple(cotangents),
            keep_graph=True,
            create_graph=False,
            inputs=(),
            allow_unreachable=True,
            accumulate_grad=True,
        )


def _jittered(item: Packed) -> Packed:
    if item.source.dtype not in _WIDER.values():
        return item
    drawn = torch.randn(
        item.source.shape, generator=_OWN_GENERATOR.manual_seed(0), dtype=torch.float64
    )
    return replace(item, source=item.source * (1 + _JITTER * drawn))


def _own_copy(arguments: Arguments, tensors: list[tuple[Any, Any]], value: Any) -> Any:
    if isinstance(value, torch.Tensor):
        return tensors[arguments.index(value)][0]
    if isinstance(value, Nested):
        own = partial(_own_copy, arguments, tensors)
        args, kwargs = map_leaves((value.options.args, dict(value.options.kwargs)), own)
        made = partial(value.python, *args, **kwargs)
        return made() if value.is_module else made
    return copy.copy(value) if isinstance(value, np.ndarray | set) else value


class Reference:
    """With `widen`, runs the same inputs and weights in float64.

    With `jitter` too, inputs that are in float64 already are changed in their last digits.
    """

    def __init__(
        self, case: Case, trial: Trial, device: str, *, widen: bool = False, jitter: bool = False
    ) -> None:
        self._jitter = jitter
        self._case = case
        self._trial = trial
        self._device = device
        self._widen = widen
        self.subject: Any = trial.python
        self.module: nn.Module | None = None
        self._given: dict[str, torch.Tensor] = {}

    def _snapshot(self, value: Any) -> Any:
        is_tensor = isinstance(value, torch.Tensor)
        return Snapshot.of(value, may_spool=bool(self._case.port)) if is_tensor else value

    def start(self, seed: int, *, is_construction: bool = False) -> None:
        is_wide = self._widen and not is_construction and self._case.checks.gradients
        dtype = torch.float64 if is_wide else self._trial.default_dtype
        if torch.get_default_dtype() != dtype:
            torch.set_default_dtype(dtype)
        if not torch.is_grad_enabled():
            torch.set_grad_enabled(True)
        torch.default_generator.manual_seed(seed)
        if self._device != "cpu":
            torch.get_device_module(self._device).manual_seed(seed)

    def generator_states(self) -> list[torch.Tensor]:
        states = [torch.default_generator.get_state()]
        if self._device != "cpu":
            states.append(torch.get_device_module(self._device).get_rng_state())
        return states

    def _materialize(self, arguments: Arguments, widen: bool) -> list[tuple[Any, Any]]:
        casts, items = _WIDER if widen else {}, arguments.packed[: len(arguments.labels)]
        return [
            item.materialize(self._device, casts.get(item.source.dtype, item.source.dtype))
            for item in (map(_jittered, items) if widen and self._jitter else items)
        ]

    @staticmethod
    def _call(target: Any, step: Step, arguments: Arguments, tensors: list[tuple[Any, Any]]) -> Any:
        own = partial(_own_copy, arguments, tensors)
        return target(*map_leaves(step.args, own), **map_leaves(dict(step.kwargs), own))

    def _remember(self, step: Step, arguments: Arguments, tensors: list[tuple[Any, Any]]) -> None:
        for name, value in step.named_arguments().items():
            if isinstance(value, torch.Tensor):
                self._given[name] = _own_copy(arguments, tensors, value)

    def _build(self, step: Step, arguments: Arguments) -> Observation:
        # A module is built as it was, and widened afterwards.
        tensors = self._materialize(arguments, self._widen and not self._case.checks.gradients)
        self.start(self._trial.seed, is_construction=True)
        try:
            self.subject = self._call(self._trial.python, step, arguments, tensors)
        except Exception as error:
            return Observation(error=_message(error))
        if isinstance(self.subject, nn.Module):
            self._remember(step, arguments, tensors)
            self.module = self.subject.to(self._device) if self._device != "cpu" else self.subject
        elif not all(step.method for step in self._trial.steps):
            kind = type(self.subject).__name__
            raise CaseError(f"The constructor returned a {kind}, not an nn.Module.")
        return Observation()

    def construct(self, step: Step, arguments: Arguments) -> tuple[Observation, dict[str, Any]]:
        """Also returns the weights that both sides go on with."""
        observation, module = self._build(step, arguments), self.module
        if module is None:
            return observation, {}
        parameters = dict(module.named_parameters())
        self._observe_state(observation, parameters)
        generator = _OWN_GENERATOR.manual_seed(self._trial.seed)
        for parameter in parameters.values():
            # An expanded tensor, which an option may have brought, cannot be written to.
            if parameter.is_floating_point() and 0 not in parameter.stride():
                parameter.data.add_(weight_noise(parameter, generator))
        weights = {**parameters, **dict(module.named_buffers())}
        if self._widen:
            module.double()
        return observation, weights

    def _observe_state(
        self, observation: Observation, parameters: Mapping[str, torch.Tensor]
    ) -> None:
        assert self.module is not None
        observation.parameters = {name: Snapshot.of(tensor) for name, tensor in parameters.items()}
        observation.buffers = {
            name: Snapshot.of(tensor) for name, tensor in self.module.named_buffers()
        }

    def _observe_module(self, observation: Observation) -> None:
        assert self.module is not None
        parameters = dict(self.module.named_parameters())
        if self._case.checks.gradients:
            observation.param_grad = {n: self._snapshot(p.grad) for n, p in parameters.items()}
            for parameter in parameters.values():
                parameter.grad = None
        self._observe_state(observation, parameters)

    def _run(self, step: Step, arguments: Arguments, tensors: list[tuple[Any, Any]]) -> Any:
        if not step.method:
            return self._call(self.subject, step, arguments, tensors)
        if method := self._case.methods.get(step.method):
            if self._widen and step.method == "to":  # which would undo the widening
                step = replace(step, args=(torch.float64,), kwargs={})
            about = self._given if step.method == "given_tensors" else self.subject
            output = self._call(partial(method, about), step, arguments, tensors)
            if isinstance(output, Replaced):
                self._remember(step, arguments, tensors)
                self.subject = self.module = output.module
            return output.output if isinstance(output, Replaced) else output
        target = getattr(self.subject, step.method)
        if not (callable(target) or step.args or step.kwargs):
            return target
        output = self._call(target, step, arguments, tensors)
        return None if output is self.subject else output  # it returns itself for chaining

    def step(
        self, step: Step, arguments: Arguments, seed: int, like: Any = None, backward: bool = True
    ) -> Observation:
        """`like` is what C++ returned, whose order of fields the output takes."""
        self.start(seed)
        tensors = self._materialize(arguments, self._widen)
        if self.module is not None and step.mode != "as_built":
            self.module.train(step.mode == "train")
        watches_draws = may_draw_otherwise(self._case, arguments, self._device)
        before = self.generator_states() if watches_draws else []
        try:
            original = self._run(step, arguments, tensors)
        except Exception as error:
            return Observation(error=_message(error))
        convert = self._case.as_cpp_returns
        output = plain_result(convert(original) if convert else original, like)

        observation = Observation(original=original if self._case.checks.invariants else None)
        if before:
            observation.drew = not all(map(torch.equal, before, self.generator_states()))
        try:
            if backward and self._case.checks.gradients:
                _backward(output, seed)
        except Exception as error:
            observation.backward_error = _message(error)
        observation.output = map_leaves(output, self._snapshot)
        if tensors:
            observation.arguments = [self._snapshot(tensor) for tensor, _ in tensors]
            observation.input_grad = [
                None if leaf is None else self._snapshot(leaf.grad) for _, leaf in tensors
            ]
        if self.module is not None:
            self._observe_module(observation)
        return observation

    def sweep(self, likes: list[Any]) -> list[Observation] | None:
        """Runs the first steps, which hold no tensors. None if they draw random numbers."""
        self.start(self._trial.seed)
        before, observations = self.generator_states(), []
        for step, like in zip(self._trial.steps, likes, strict=False):
            try:
                original = self.subject(*step.args, **step.kwargs)
            except Exception as error:
                observations.append(Observation(error=_message(error)))
                continue
            output = map_leaves(plain_result(original, like), self._snapshot)
            observations.append(Observation(output, original=original))
        return observations if all(map(torch.equal, before, self.generator_states())) else None
