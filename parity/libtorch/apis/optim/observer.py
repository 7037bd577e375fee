"""What is observed of an optimizer. cpp/include/parity/optimizers.h does the same in C++."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import torch

from parity.core.values.tensors import tensors_in
from parity.libtorch.apis.driver import Driver

SCRATCH = {"al"}  # LBFGS keeps a buffer among its state


def _flat(value: Any, like: torch.Tensor) -> torch.Tensor:
    if isinstance(value, list) or value is None:
        return torch.cat([like.new_empty(0), *(_flat(item, like) for item in value or ())])
    tensor = value.to_dense() if isinstance(value, torch.Tensor) else like.new_tensor(value)
    return tensor.detach().flatten().to(like)


def _settled(tensor: torch.Tensor) -> torch.Tensor:
    """Treats an infinity and NaN alike.

    Which one a diverged run gives depends on the order of operations.
    """
    return tensor.detach().where(tensor.isfinite(), math.nan)


class OptimizerObserver(Driver):
    """A reproducer has its own `observe_` functions, which print only what differs."""

    parameters: list[torch.Tensor]  # each once
    optimizer: Any
    fields: list[str]  # the options that C++ has

    def observe_step(self, loss: torch.Tensor | None) -> None:
        self._append(
            {
                "parameters": list(map(_settled, self.parameters)),
                "state": list(map(self._state_of, self.parameters)),
                "loss": None if loss is None else _settled(loss),
            }
        )

    def observe_options(self, group: Mapping[str, Any]) -> None:
        self._append({name: group[name] for name in self.fields})

    def observe_dtype(self, dtype: torch.dtype) -> None:
        held = tensors_in(list(self.optimizer.state.values()))
        self.result = all(t.dtype == dtype for t in held if t.dim() and t.any())

    def _append(self, item: Any) -> None:
        self.result = self.result or []
        self.result.append(item)

    def _state_of(self, parameter: torch.Tensor) -> dict[str, torch.Tensor]:
        state = self.optimizer.state.get(parameter, {})
        vectors = {name: _flat(state[name], parameter.detach()) for name in state.keys() - SCRATCH}
        # One side starts with zeros where the other starts with nothing.
        return {name: _settled(vector) for name, vector in sorted(vectors.items()) if vector.any()}
