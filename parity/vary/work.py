"""Counts the work of an original, which at another size may grow beyond all bounds."""

from __future__ import annotations

import math
from typing import Any

from parity.judge.operators import Watcher
from parity.values.tensors import tensors_in

_OF_ANY_OPERATOR = 500  # elements that take as long


class Work(Watcher):
    """In elements that its operators make. Past `most`, each of them raises."""

    def __init__(self, most: float = math.inf) -> None:
        super().__init__()
        self.done, self._most = 0, most

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if self.done > self._most:
            raise RuntimeError("too much work")
        result = func(*args, **(kwargs or {}))
        made = () if func.is_view else tensors_in(result)
        self.done += _OF_ANY_OPERATOR + sum(tensor.numel() for tensor in made)
        return result

    @property
    def is_too_much(self) -> bool:
        return self.done > self._most
