"""The Python side of a trial. cpp/src/executor.cpp does the same steps in C++."""

from __future__ import annotations

import copy
import inspect
import re
import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property, partial
from itertools import islice
from typing import Any

import numpy as np
import torch
from torch import nn

from parity.core.model.case import Case, Nested, Replaced, Step, Trial
from parity.core.model.errors import CaseError, WorkerLost
from parity.core.model.observation import CONSTRUCTION, Answer, Observation, Place
from parity.core.system.watchdog import watchdog
from parity.core.values.crossing import MAX_ITEMS, plain_result
from parity.core.values.dressing import normalized
from parity.core.values.placement import run_on
from parity.core.values.seeding import generator_states
from parity.core.values.snapshot import Snapshot
from parity.core.values.tensors import is_inexact, map_leaves, tensors_in
from parity.core.values.wire import Arguments
from parity.engine.sides.asserts import contained, fingerprint
from parity.engine.sides.backward import run_backward
from parity.engine.sides.moving import move
from parity.engine.sides.raising import raised_in
from parity.engine.sides.uses import UseWatcher
from parity.judge.doubt import Around, ChangesArguments, plainly

_WEIGHT_NOISE = 0.1
_MISCALLED = re.compile("keyword argument|positional argument|invalid combination of arguments")
_OUT_OF_MEMORY = ("DefaultCPUAllocator:", "out of memory", "std::bad_alloc")
# Of a step that runs under a watcher of the judge's, for the watchdog.
SLOWDOWN = 20

# Each tensor to pass, with the leaf that collects its gradient.
Copies = list[tuple[torch.Tensor, torch.Tensor | None]]


def weight_noise(like: torch.Tensor, generator: torch.Generator) -> torch.Tensor:
    """Fresh weights are often all ones or zeros, which would hide a term that one side drops."""
    drawn = torch.randn(like.shape, generator=generator, dtype=like.dtype)
    return drawn.to(like.device) * _WEIGHT_NOISE


def _is_typo(error: Exception) -> bool:
    is_miscalled = type(error) is TypeError and _MISCALLED.search(str(error))
    return bool(is_miscalled) or isinstance(error, NameError | AttributeError | ImportError)


def _refusal(error: Exception) -> Answer:
    """Running out of memory depends on the machine, and must not agree with a refusal of C++."""
    message = f"{type(error).__name__}: {error}"
    is_exhausted = isinstance(error, MemoryError | torch.OutOfMemoryError)
    if is_exhausted or any(sign in message for sign in _OUT_OF_MEMORY):
        return WorkerLost(f"runs out of memory: {message.splitlines()[0]}", "Python")
    # For `--pdb`. In a worker, it would only keep the tensors of the call alive.
    sys.last_traceback = None if watchdog.seconds else error.__traceback__
    return Observation(
        error=message,
        raised_in=raised_in(error),
        is_ill_typed=type(error) is TypeError,
        has_typo=_is_typo(error),
    )


def _has_gradients(tensors: Copies) -> bool:
    return any(leaf is not None and leaf.grad is not None for _, leaf in tensors)


def _place_of(tensor: torch.Tensor) -> Place | None:
    if tensor.layout != torch.strided or not tensor.numel() or tensor._is_zerotensor():
        return None
    return tensor.data_ptr(), tensor.element_size(), tensor.shape, tensor.stride()


def _own_copy(arguments: Arguments, tensors: Copies, value: Any) -> Any:
    if isinstance(value, torch.Tensor):
        return tensors[arguments.index(value)][0]
    if isinstance(value, Nested):
        own = partial(_own_copy, arguments, tensors)
        args, kwargs = map_leaves((value.options.args, dict(value.options.kwargs)), own)
        made = partial(value.python, *args, **kwargs)
        return made() if value.is_module else made
    return copy.copy(value) if isinstance(value, np.ndarray | set | list | bytearray) else value


class PythonSide:
    """`around` surrounds the original's own code, and `reseed` changes what its steps draw."""

    def __init__(
        self, case: Case, trial: Trial, device: str, around: Around = plainly, reseed: int = 0
    ) -> None:
        self._case, self._trial, self._device = case, trial, device
        self._around, self._reseed = around, reseed
        self.subject: Any = trial.python
        self.module: nn.Module | None = None
        self._given: dict[str, torch.Tensor] = {}
        self.earlier_results: list[torch.Tensor] = []  # of a probe

    def arguments(self, index: int) -> Arguments:
        return Arguments(self._trial, self._trial.steps[index])

    def weights(self) -> dict[str, torch.Tensor]:
        if self.module is None:
            return {}
        return {**dict(self.module.named_parameters()), **dict(self.module.named_buffers())}

    def close(self) -> None:
        self.subject = self.module = None

    def _snapshot(self, value: Any) -> Any:
        is_tensor = isinstance(value, torch.Tensor)
        return Snapshot.of(value, may_spool=self._case.policy.may_be_large) if is_tensor else value

    def _start(self, arguments: Arguments, seed: int) -> tuple[Copies, Step]:
        """This side's own tensors, and the step with its own copy of each argument."""
        if torch.get_default_dtype() != self._trial.default_dtype:
            torch.set_default_dtype(self._trial.default_dtype)
        if not torch.is_grad_enabled():
            torch.set_grad_enabled(True)
        run_on(self._device)
        torch.default_generator.manual_seed(seed)
        if self._device != "cpu":
            torch.get_device_module(self._device).manual_seed(seed)
        watchdog.slowdown = 1 if self._around is plainly else SLOWDOWN
        step = arguments.step
        if self._trial.is_sweep:
            return [], step
        items = arguments.packed[: len(arguments.labels)]
        tensors = [item.materialize(self._device, item.source.dtype) for item in items]
        args, kwargs = map_leaves(
            (step.args, dict(step.kwargs)), partial(_own_copy, arguments, tensors)
        )
        return tensors, Step(args, kwargs, step.arg_names, method=step.method)

    def _remember(self, own: Step) -> None:
        self._given |= {k: v for k, v in own.named_arguments().items() if torch.is_tensor(v)}

    @cached_property
    def _fingerprint(self) -> bytes:
        return fingerprint(self._trial)

    def _contained(self, index: int, call: Callable[[], Answer]) -> Answer:
        course = index, self._around is plainly, self._trial.seed_of_draws(index, self._reseed)
        return contained(call, lambda: (self._fingerprint, course), self._device)

    def _take(self, module: nn.Module) -> None:
        self.module = module
        move(module, self._device)

    def _build(self) -> Answer:
        return self._contained(CONSTRUCTION, self._make_subject)

    def _make_subject(self) -> Answer:
        assert self._trial.construction
        arguments = Arguments(self._trial, self._trial.construction)
        try:
            _, own = self._start(arguments, self._trial.seed)
            with watchdog, self._around(CONSTRUCTION):
                self.subject = self._trial.python(*own.args, **own.kwargs)
        except Exception as error:
            return _refusal(error)
        if isinstance(self.subject, nn.Module):
            self._remember(own)
            self._take(self.subject)
        elif not all(step.method for step in self._trial.steps):
            kind = type(self.subject).__name__
            raise CaseError(f"The constructor returned a {kind}, not an nn.Module.")
        return Observation()

    def construct(self) -> Answer:
        built = self._build()
        if self.module is not None and isinstance(built, Observation):
            self._observe_state(built)
            generator = torch.Generator().manual_seed(self._trial.seed)
            for parameter in self.module.parameters():
                # An expanded tensor, which an option may have brought, cannot be written to.
                if is_inexact(parameter.dtype) and 0 not in parameter.stride():
                    parameter.data.add_(weight_noise(parameter, generator))
        return built

    def _observe_state(self, seen: Observation) -> None:
        assert self.module is not None
        seen.parameters = {name: Snapshot.of(t) for name, t in self.module.named_parameters()}
        seen.buffers = {name: Snapshot.of(t) for name, t in self.module.named_buffers()}

    def _observe_module(self, seen: Observation) -> None:
        assert self.module is not None
        if self._case.checks.gradients:
            parameters = dict(self.module.named_parameters())
            seen.param_grad = {name: self._snapshot(p.grad) for name, p in parameters.items()}
            for parameter in parameters.values():
                parameter.grad = None
        self._observe_state(seen)

    def _observe_arguments(
        self, seen: Observation, step: Step, own: Step, tensors: Copies, like: Observation | None
    ) -> None:
        seen.arguments = [self._snapshot(tensor) for tensor, _ in tensors]
        seen.input_grad = [
            None if leaf is None else self._snapshot(leaf.grad) for _, leaf in tensors
        ]
        taken = {id(copy): now for (copy, _), now in zip(tensors, seen.arguments, strict=True)}

        def snapshot(value: Any) -> Any:
            if not isinstance(value, torch.Tensor):
                return value
            return taken.get(id(value)) or self._snapshot(value)

        written = {}
        for position, other in (like or Observation()).written.items():
            name, default = step.cpp_names[position], step.cpp_values["arguments"][position]
            value = own.named_arguments().get(name, default)
            written[position] = map_leaves(
                plain_result(value, other, f"Python's `{name}`"), snapshot
            )
        seen.written = written

    def _target(self, own: Step) -> Any:
        """The function that a step calls. It is looked up so that no property runs."""
        return (
            inspect.getattr_static(self.subject, own.method, None) if own.method else self.subject
        )

    def _run(self, own: Step) -> Any:
        if not own.method:
            return self.subject(*own.args, **own.kwargs)
        if method := self._case.methods.get(own.method):
            about = self._given if own.method == "given_tensors" else self.subject
            output = method(about, *own.args, **own.kwargs)
            if isinstance(output, Replaced):
                self._remember(own)
                self.subject = self.module = output.module
            return output.output if isinstance(output, Replaced) else output
        target = getattr(self.subject, own.method)
        is_read = isinstance(target, nn.Module) or not callable(target)
        if is_read and not (own.args or own.kwargs):
            return target
        output = target(*own.args, **own.kwargs)
        return None if output is self.subject else output  # it returns itself for chaining

    def step(
        self,
        index: int,
        arguments: Arguments,
        like: Observation | None = None,
        backward: bool = True,
    ) -> Answer:
        """`like` is what the other side saw, whose order of fields the output takes."""
        return self._contained(index, partial(self._step, index, arguments, like, backward))

    def _step(
        self, index: int, arguments: Arguments, like: Observation | None, backward: bool
    ) -> Answer:
        step, seed, checks = arguments.step, self._trial.seed_of_step(index), self._case.checks
        if self.module is not None and step.mode != "as_built":
            self.module.train(step.mode == "train")
        tensors: Copies = []
        try:
            tensors, own = self._start(arguments, self._trial.seed_of_draws(index, self._reseed))
            # In libtorch, whether Python drew matters only if the other side did.
            is_watched = like and (like.drew or self._case.policy.is_hand_written)
            before = generator_states(self._device) if is_watched else []
            surrounding = self._around(index)
            if self._around is not plainly and isinstance(surrounding, ChangesArguments):
                args, kwargs = surrounding.arguments_for(self.subject, (own.args, dict(own.kwargs)))
                own = replace(own, args=args, kwargs=kwargs)
            watcher = UseWatcher(step, own, self._target(own)) if like and like.writable else None
            with (
                watchdog,
                watcher.watching(surrounding) if watcher else surrounding,
                (self._trial.altered or plainly)(self.subject),
            ):
                original = self._run(own)
                if isinstance(original, Iterator):  # which runs only now
                    original = list(islice(original, MAX_ITEMS + 1))
        except Exception as error:
            if isinstance(refused := _refusal(error), Observation):
                refused.calls_backward = _has_gradients(tensors)
            return refused
        convert = self._case.as_cpp_returns
        if like and like.is_flat:
            flat = list(tensors_in(original))
            original = flat[0] if len(flat) == 1 else flat
        with watchdog:  # a generator inside it may never end
            given = convert(original) if convert else original
            output = plain_result(given, like and like.raw_output)

        seen = Observation(original=original if checks.invariants or checks.normalize else None)
        seen.calls_backward = _has_gradients(tensors)
        if watcher:
            seen.uses = watcher.uses(original)
        if output is None:  # in case this side plays the port, which has no `const`
            seen.writable = range(len(step.cpp_names))
        if self._trial.probe:
            results = list(tensors_in(output))
            groups = results, [tensor for tensor, _ in tensors], self.earlier_results
            seen.places = [list(map(_place_of, group)) for group in groups]
            if self._trial.probe.keeps_results:
                self.earlier_results = results or self.earlier_results
        if before and not all(map(torch.equal, before, now := generator_states(self._device))):
            seen.generators = list(map(Snapshot.of, now))
        try:
            if backward and checks.gradients and not self._trial.is_sweep:
                with watchdog, self._around(index):
                    leaves = [leaf for _, leaf in tensors if leaf is not None]
                    seen.is_differentiable, seen.spoils_gradient = run_backward(
                        list(tensors_in(output)), seed, leaves, self._trial.probe
                    )
        except Exception as error:
            if isinstance(refusal := _refusal(error), WorkerLost):
                return refusal
            seen.backward_error, seen.raised_in = refusal.error, refusal.raised_in
            seen.has_typo = refusal.has_typo
        seen.output = map_leaves(output, self._snapshot)
        if checks.normalize and seen.output is not None:
            try:
                with watchdog:
                    seen.adapt(normalized(checks.normalize, seen.output, original))
            except Exception as error:
                problem = f"{type(error).__name__}: {error}"
                raise CaseError(f"On Python's result, `normalize` raises {problem}") from error
            if seen.output is None and self._case.policy.is_hand_written:
                raise CaseError("`normalize` returns None. It has to return what is compared.")
        if tensors or (like and like.written):
            self._observe_arguments(seen, step, own, tensors, like)
        if self.module is not None:
            self._observe_module(seen)
        return seen
