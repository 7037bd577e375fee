"""Tells when other sizes or values cannot be guessed for a call, since they hang together."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cached_property

import torch
from torch import Tensor

from parity.core.model.calls import Call
from parity.core.model.case import Step
from parity.core.model.notes import Note, Omission
from parity.core.model.observation import Observation
from parity.core.values.snapshot import Snapshot
from parity.core.values.tensors import leaves_in
from parity.ports.checks.original_alone import OriginalAlone
from parity.ports.vary.variation import (
    changing,
    has_inexact_values,
    leaves_of,
    names_of,
    tensors_of,
)


def _shrunk(tensor: Tensor) -> Tensor:
    factors = 0.25 + 0.5 * torch.rand(tensor.shape, generator=torch.Generator().manual_seed(0))
    return tensor * factors.to(tensor)


# An original that takes only a tensor's signs, or clamps it, reads it all the same.
_OTHER_VALUES = _shrunk, lambda tensor: tensor * -1000, lambda tensor: tensor * math.nan


def _result_counts(seen: Observation) -> list[int]:
    return [math.prod(result.shape) for result in leaves_in(seen.raw_output, Snapshot)]


class Guesswork:
    """`fails` runs a call on both sides, and `cpp` is what the user's own call gave."""

    def __init__(
        self, step: Step, cpp: Observation, original: OriginalAlone, fails: Callable[[Call], bool]
    ) -> None:
        self._call, self._names = Call(step.args, step.kwargs), names_of(step)
        self._cpp, self._original, self._fails = cpp, original, fails

    def _outputs_of(self, call: Call) -> list[Tensor]:
        keys = self._cpp.roles.outputs
        given = (call.args[key] if isinstance(key, int) else call.kwargs[key] for key in keys)
        return tensors_of(Call(tuple(given)))

    @cached_property
    def _unread_outputs(self) -> list[Tensor]:
        """The buffers for what the original returns. It cannot check their lengths."""
        return self._outputs_of(self._call) if self._cpp.roles.results else []

    def _is_output(self, tensor: Tensor) -> bool:
        outputs = self._outputs_of(self._call)
        return any(each.dtype == tensor.dtype and each.equal(tensor) for each in outputs)

    @cached_property
    def obstacle_to_values(self) -> Note | None:
        """A tensor that only the port reads, such as a saved mean, follows from the others."""
        for number, tensor in enumerate(tensors_of(self._call)):
            if has_inexact_values(tensor) and tensor.any() and not self._is_output(tensor):
                others = [changing(number, change)(self._call) for change in _OTHER_VALUES]
                if all(map(self._original.gives_the_same, others)) and self._fails(others[0]):
                    return Omission.SAVED_VALUE(name=self._names[number])
        return None

    @cached_property
    def obstacle_to_sizes(self) -> Note | None:
        if self.obstacle_to_values or not self._cpp.took_pointers:
            return self.obstacle_to_values
        integers = [n for n in leaves_of(self._call) if type(n) is int]
        for number, tensor in enumerate(tensors_of(self._call)):
            is_told = all(size == 1 or size in integers for size in tensor.shape)
            if not (is_told or self._is_output(tensor)) and self._is_of_any_length(number):
                return Omission.UNTOLD_LENGTH(name=self._names[number])
        return None

    def _is_of_any_length(self, number: int) -> bool:
        """Whether the original takes one element in the place of that tensor, as of scratch."""
        shortened = changing(number, lambda tensor: tensor.flatten()[:1].clone())
        return self._original.gives_the_same(shortened(self._call))

    def misfit_in(self, call: Call) -> Note | None:
        """Says so if the buffers of a resized call no longer have the lengths of its results."""
        seen = self._original.run_briefly(call) if self._unread_outputs else None
        lengths = [tensor.numel() for tensor in self._outputs_of(call)]
        if seen and any(count not in lengths for count in _result_counts(seen)):
            return Omission.UNFIT_SIZES()
        return None

    def accepts(self, call: Call) -> bool:
        return self._original.accepts(call) and not self.misfit_in(call)
