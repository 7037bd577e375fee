"""The Python side of a trial. cpp/src/executor.cpp does the same steps in C++."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import nn

from parity.case import Case, Nested, Step, Trial
from parity.errors import CaseError
from parity.observation import Observation
from parity.run.wire import Arguments
from parity.snapshot import Snapshot, dtype_code
from parity.tensors import map_leaves, tensors_in

_WEIGHT_NOISE = 0.1
_WIDER = {torch.float32: torch.float64}
# Apart from the default generator, whose draws belong to the code under test.
_OWN_GENERATOR = torch.Generator()


def _plain(value: Any) -> Any:
    """Lists, dicts, tensors and scalars: the forms in which C++ answers."""
    if value is None or isinstance(value, torch.Tensor | int | float | str):
        return value
    if isinstance(value, tuple | list):
        return [_plain(item) for item in value]
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, torch.dtype):
        return dtype_code(value)
    raise CaseError(f"Python returned a {type(value).__name__}, which cannot be compared with C++.")


def _snapshot(value: Any) -> Any:
    return Snapshot.of(value) if isinstance(value, torch.Tensor) else value


def _message(error: Exception) -> str:
    return f"{type(error).__name__}: {error}"


def _backward(output: Any, seed: int) -> None:
    for number, tensor in enumerate(tensors_in(output), start=seed + 1):
        if tensor.requires_grad:
            wide = torch.complex128 if tensor.is_complex() else torch.float64
            generator = _OWN_GENERATOR.manual_seed(number)
            drawn = torch.randn(tensor.shape, generator=generator, dtype=wide)
            # What Tensor.backward calls, after a shape check that spends 0.7 s importing sympy.
            torch.autograd.Variable._execution_engine.run_backward(
                (tensor,),
                (drawn.to(tensor.device, tensor.dtype),),
                keep_graph=True,
                create_graph=False,
                inputs=(),
                allow_unreachable=True,
                accumulate_grad=True,
            )


def may_draw_otherwise(case: Case, arguments: Arguments, device: str) -> bool:
    """One seed fills tensors of different layouts with different numbers, and both are right."""
    is_fused = case.checks.fuses_dropout and device != "cpu"
    return is_fused or not all(item.source.is_contiguous() for item in arguments.packed)


class Reference:
    """With `widen`, runs the same float32 inputs and weights in float64."""

    def __init__(self, case: Case, trial: Trial, device: str, *, widen: bool = False) -> None:
        self._case = case
        self._trial = trial
        self._device = device
        self._widen = widen
        self._subject: Callable[..., Any] = trial.python
        self._module: nn.Module | None = None

    def _start(self, seed: int, dtype: torch.dtype) -> None:
        if torch.get_default_dtype() != dtype:
            torch.set_default_dtype(dtype)
        if not torch.is_grad_enabled():
            torch.set_grad_enabled(True)
        torch.default_generator.manual_seed(seed)
        if self._device != "cpu":
            torch.get_device_module(self._device).manual_seed(seed)

    def _generator_states(self) -> list[torch.Tensor]:
        states = [torch.default_generator.get_state()]
        if self._device != "cpu":
            states.append(torch.get_device_module(self._device).get_rng_state())
        return states

    def _materialize(self, arguments: Arguments, widen: bool) -> list[tuple[Any, Any]]:
        casts = _WIDER if widen else {}
        return [
            item.materialize(self._device, casts.get(item.source.dtype, item.source.dtype))
            for item in arguments.packed[: len(arguments.labels)]
        ]

    @staticmethod
    def _call(target: Any, step: Step, arguments: Arguments, tensors: list[tuple[Any, Any]]) -> Any:
        def own(value: Any) -> Any:
            if isinstance(value, torch.Tensor):
                return tensors[arguments.index(value)][0]
            if isinstance(value, Nested):
                args, kwargs = map_leaves((value.options.args, dict(value.options.kwargs)), own)
                made = partial(value.python, *args, **kwargs)
                return made() if value.is_module else made
            return value

        return target(*map_leaves(step.args, own), **map_leaves(dict(step.kwargs), own))

    def construct(self, step: Step, arguments: Arguments) -> tuple[Observation, dict[str, Any]]:
        """Also returns the weights that both sides go on with."""
        tensors = self._materialize(arguments, widen=False)
        self._start(self._trial.seed, self._trial.default_dtype)
        try:
            module = self._call(self._trial.python, step, arguments, tensors)
        except Exception as error:
            return Observation(error=_message(error)), {}
        if not isinstance(module, nn.Module):
            raise CaseError(
                f"The constructor returned a {type(module).__name__}, not an nn.Module."
            )
        self._subject = self._module = module.to(self._device) if self._device != "cpu" else module
        observation, parameters = Observation(), dict(module.named_parameters())
        self._observe_state(observation, parameters)

        # Fresh weights are often all ones or zeros, which would hide a term that one side drops.
        generator = _OWN_GENERATOR.manual_seed(self._trial.seed)
        with torch.no_grad():
            for parameter in parameters.values():
                if parameter.is_floating_point():
                    noise = torch.randn(parameter.shape, generator=generator, dtype=parameter.dtype)
                    parameter.add_(noise.to(parameter.device), alpha=_WEIGHT_NOISE)
        weights = {**parameters, **dict(module.named_buffers())}
        if self._widen:
            module.double()
        return observation, weights

    def _observe_state(
        self, observation: Observation, parameters: Mapping[str, torch.Tensor]
    ) -> None:
        assert self._module is not None
        observation.parameters = {name: Snapshot.of(tensor) for name, tensor in parameters.items()}
        observation.buffers = {
            name: Snapshot.of(tensor) for name, tensor in self._module.named_buffers()
        }

    def step(self, step: Step, arguments: Arguments, seed: int) -> Observation:
        self._start(seed, torch.float64 if self._widen else self._trial.default_dtype)
        tensors = self._materialize(arguments, self._widen)
        if self._module is not None and step.mode != "as_built":
            self._module.train(step.mode == "train")
        before = (
            self._generator_states()
            if may_draw_otherwise(self._case, arguments, self._device)
            else []
        )
        try:
            output = self._call(self._subject, step, arguments, tensors)
        except Exception as error:
            return Observation(error=_message(error))
        convert = self._case.as_cpp_returns
        output = _plain(convert(output) if convert else output)

        observation = Observation()
        if before:
            observation.drew = not all(map(torch.equal, before, self._generator_states()))
        try:
            _backward(output, seed)
        except Exception as error:
            observation.backward_error = _message(error)
        observation.output = map_leaves(output, _snapshot)
        if tensors:
            observation.arguments = [Snapshot.of(tensor) for tensor, _ in tensors]
            observation.input_grad = [None if t is None else _snapshot(t.grad) for _, t in tensors]
        if self._module is not None:
            parameters = dict(self._module.named_parameters())
            observation.param_grad = {name: _snapshot(p.grad) for name, p in parameters.items()}
            for parameter in parameters.values():
                parameter.grad = None
            self._observe_state(observation, parameters)
        return observation
