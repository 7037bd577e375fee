"""Recognises the vectors of a factorization that differ only in their signs, which are free."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

from torch import Tensor

from parity.core.model.mismatch import Mismatch
from parity.core.model.notes import Hint
from parity.core.model.observation import Outcome
from parity.core.values.snapshot import Snapshot
from parity.judge.doubt import Doubts, Replay
from parity.judge.operators import Watcher, operator

_NEAR = 1e-3  # of the largest value
# Turns each vector so that one weighted sum of its elements is positive. The largest element would
# not do, since a symmetric vector has two.
_TURNED = "(v := torch.as_tensor({0})) * v.cumsum({1}).cumsum({1}).sum({1}, True).sgn().conj()"


class _Factorizations(Watcher):
    def __init__(self) -> None:
        super().__init__()
        self.has_run = False

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.has_run |= operator(func).has_free_signs
        return func(*args, **(kwargs or {}))


def _turned(vectors: Tensor, dim: int) -> Tensor:
    return vectors * vectors.cumsum(dim).cumsum(dim).sum(dim, True).sgn().conj()


def _dimension_of(outcome: Outcome, mismatch: Mismatch) -> int | None:
    """Returns the dimension along which the vectors lie, if only their signs differ."""
    if (
        not outcome.cpp
        or mismatch.path[:1] != ("output",)
        or len(mismatch.path) > 2
        or not mismatch.budgets
    ):
        return None
    python, cpp = outcome.python.at(mismatch.path), outcome.cpp.at(mismatch.path)
    if not (isinstance(python, Snapshot) and python.shape and python.dtype.to_real().itemsize > 2):
        return None
    ours, theirs = python.tensor(), cpp.tensor()
    bound = _NEAR * ours.abs().max()
    if (ours - theirs).abs().max() <= bound:
        return None
    for dim in (-2, -1)[-ours.dim() :]:
        if (_turned(ours, dim) - _turned(theirs, dim)).abs().max() <= bound:
            return dim
    return None


def _normalize(output: Any, dims: dict[tuple[Any, ...], int]) -> str:
    def part(*keys: Any) -> str:
        name = "".join(["r", *(f"[{key!r}]" for key in keys)])
        if keys not in dims:
            return name
        return _TURNED.format(name, dims[keys])

    if () in dims:
        return f"lambda r: {part()}"
    keys = output if isinstance(output, dict) else range(len(output))
    return f"lambda r: [{', '.join(map(part, keys))}]"


def hint_at_signs(doubts: Doubts, replay: Replay) -> None:
    for index, outcome in doubts.items():
        outputs = [each for each in outcome.mismatches if each.aspect == "output"]
        dims = {
            each.path[1:]: dim
            for each in outputs
            if (dim := _dimension_of(outcome, each)) is not None
        }
        if not outputs or len(dims) < len(outputs):
            continue
        watchers: dict[int, _Factorizations] = defaultdict(_Factorizations)
        list(replay([index], watchers.__getitem__, backward=False))
        # numpy's factorizations are not seen, so some vectors with each sign have to speak for one.
        ours, theirs = (
            side.at(outputs[0].path).tensor()
            for side in (outcome.python, outcome.cpp or outcome.python)
        )
        is_mixed = ours.dim() > 1 and (ours + theirs).abs().max() > _NEAR * ours.abs().max()
        if watchers[index].has_run or is_mixed:
            lines = "columns" if dims[outputs[0].path[1:]] == -2 else "rows"
            normalize = _normalize(outcome.python.output, dims)
            hint = Hint.SIGNS(lines=lines, normalize=normalize)
            outcome.findings.describe(outputs[0], hint)
        return
