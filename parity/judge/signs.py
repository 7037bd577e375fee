"""Recognises the vectors of a factorization that differ only in their signs, which are free."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

from torch import Tensor

from parity.core.model.notes import Hint
from parity.core.model.observation import Outcome
from parity.core.values.snapshot import Snapshot
from parity.judge.compare import has_floats
from parity.judge.doubt import Doubts, Replay
from parity.judge.operators import Watcher, operator

_NEAR = 1e-3  # of the largest value
_LARGEST = 1 << 26  # bytes
# The sign of a vector is that of a weighted sum of its elements. The largest element would not do,
# since a symmetric vector has two.
_SIGNS = "{0}.cumsum({1}).cumsum({1}).sum({1}, True).sgn()"


class _Factorizations(Watcher):
    def __init__(self) -> None:
        super().__init__()
        self.has_run = False

    def around(self, _: int) -> _Factorizations:
        return self

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.has_run |= operator(func).has_free_signs
        return func(*args, **(kwargs or {}))


def _signs(vectors: Tensor, dim: int) -> Tensor:
    return vectors.cumsum(dim).cumsum(dim).sum(dim, True).sgn()


def _are_near(ours: Tensor, theirs: Tensor) -> bool:
    return bool((ours - theirs).abs().max() <= _NEAR * ours.abs().max())


def _matrices(outcome: Outcome) -> dict[str, tuple[Tensor, Tensor]]:
    """Returns both sides of each matrix in the output, by its place in a result `r`."""
    assert outcome.cpp
    python, cpp = outcome.python.output, outcome.cpp.output
    if isinstance(python, list) and isinstance(cpp, list) and len(python) == len(cpp):
        pairs = {f"r[{place}]": pair for place, pair in enumerate(zip(python, cpp, strict=True))}
    else:
        pairs = {"r": (python, cpp)}
    return {
        name: (ours.tensor(), theirs.tensor())
        for name, (ours, theirs) in pairs.items()
        if isinstance(ours, Snapshot)
        and isinstance(theirs, Snapshot)
        and ours.header == theirs.header
        if has_floats(ours) and ours.dtype.to_real().itemsize > 2 and len(ours.shape) > 1
        if 0 < ours.nbytes < _LARGEST
    }


def _turns(matrices: dict[str, tuple[Tensor, Tensor]], dim: int) -> dict[str, str] | None:
    """Returns the factor for each matrix after which both sides agree, if there are such.

    All take the signs `s` of the first, so that their product stays what it was.
    """
    signs = [_signs(side, dim) for side in next(iter(matrices.values()))]
    ways = {"s.conj()": [s.conj() for s in signs], "s.mT": [s.mT for s in signs]}
    turns: dict[str, str] = {}
    for name, (ours, theirs) in matrices.items():
        for text, (our_signs, their_signs) in ways.items():
            with suppress(RuntimeError):  # its vectors lie the other way
                if _are_near(ours * our_signs.expand_as(ours), theirs * their_signs):
                    turns.setdefault(name, text)
    return turns if len(turns) == len(matrices) else None


def _normalize(output: Any, turns: dict[str, str], dim: int) -> str:
    names = [f"r[{place}]" for place in range(len(output))] if "r" not in turns else ["r"]
    parts = [
        f"torch.as_tensor({name}) * {turns[name]}" if name in turns else name for name in names
    ]
    signs = _SIGNS.format(f"torch.as_tensor({next(iter(turns))})", dim)
    return f"lambda r: [[{', '.join(parts)}] for s in [{signs}]][0]"


def hint_at_signs(doubts: Doubts, replay: Replay) -> None:
    """Describes the first call whose output differs, if only the signs of its vectors do."""
    found = ((o, m) for o in doubts.values() for m in o.mismatches if m.aspect == "output")
    outcome, mismatch = next(found, (None, None))
    if not (outcome and mismatch and mismatch.budgets and (matrices := _matrices(outcome))):
        return
    ours, theirs = next(iter(matrices.values()))
    if _are_near(ours, theirs):
        return
    for dim, lines in ((-2, "columns"), (-1, "rows")):
        if turns := _turns(matrices, dim):
            watcher = _Factorizations()
            list(replay([outcome.index], watcher.around, backward=False))
            # numpy's factorizations are not seen, so vectors of each sign have to speak for one.
            if watcher.has_run or not _are_near(ours, -theirs):
                normalize = _normalize(outcome.python.output, turns, dim)
                outcome.findings.describe(mismatch, Hint.SIGNS(lines=lines, normalize=normalize))
            return
