"""Looks for a Python tensor among all those that C++'s operators saw."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

import torch

from parity.model.case import Checks
from parity.values.snapshot import Snapshot

_SAMPLE, _NEAREST = 256, 3
# In units of the dtype's last digit: what any kernel may lose, and a network with no replay.
_OWN_ROUNDING, _UNKNOWN_ROUNDING = 4, 100
_MARGIN = 3  # times the distance of one run with random rounding


def _flat(tensor: torch.Tensor) -> torch.Tensor:
    """Real and float64, with the values that are not finite made small but distinct."""
    tensor = tensor.detach().cpu()
    real = torch.view_as_real(tensor.to(torch.complex128)) if tensor.is_complex() else tensor
    return real.double().flatten().nan_to_num(0.123, 0.456, -0.456)


def _sample(flat: torch.Tensor) -> torch.Tensor:
    generator = torch.Generator().manual_seed(0)
    return flat[torch.randint(len(flat), (_SAMPLE,), generator=generator)]


@dataclass(frozen=True)
class Seen:
    """A tensor in C++."""

    operator: str
    snapshot: Snapshot
    sample: torch.Tensor
    norm: float


@dataclass(frozen=True)
class Match:
    kind: Literal["same", "reordered", "none"]
    error: float | None = None  # as a share of the largest value
    seen: Seen | None = None


class Target:
    """A Python tensor, with how far from it rounding alone can lead. `other` is from a replay."""

    def __init__(self, value: torch.Tensor, other: torch.Tensor | None, checks: Checks) -> None:
        self.flat, self._checks = _flat(value), checks
        self.numel = value.numel()
        self.largest, mean = self.flat.abs().max().item(), self.flat.abs().mean().item()
        digit = (
            torch.finfo(value.dtype).eps if value.is_floating_point() or value.is_complex() else 0
        )
        self._worst, self._mean = (
            digit * _UNKNOWN_ROUNDING * size for size in (self.largest, mean)
        )
        if other is not None and other.shape == value.shape and digit:
            noise = (self.flat - _flat(other)).abs()
            self._worst = _MARGIN * noise.max().item() + digit * _OWN_ROUNDING * self.largest
            # In 16 bits, a few last digits throughout are a fault already.
            own = _OWN_ROUNDING * (value.dtype.itemsize > 2 or not noise.any())
            self._mean = _MARGIN * noise.mean().item() + digit * own * mean

    def accepts(self, ours: torch.Tensor, theirs: torch.Tensor) -> bool:
        error, rtol, atol = (ours - theirs).abs(), self._checks.rtol or 0, self._checks.atol or 0
        # The mean too, because a few huge values would hide a fault in all the others.
        is_rounding = error.max() <= self._worst and error.mean() <= self._mean
        return bool(is_rounding or (error <= atol + rtol * ours.abs()).all())


class Operators:
    def __init__(self, records: Iterable[tuple[str, Snapshot]]) -> None:
        self._by_size: dict[int, list[Seen]] = defaultdict(list)
        for operator, snapshot in records:
            tensor = snapshot.tensor()
            flat = _flat(tensor)
            self._by_size[tensor.numel()].append(
                Seen(operator, snapshot, _sample(flat), flat.norm().item())
            )

    def of_size(self, numel: int) -> list[Seen]:
        """In the order in which C++ made them."""
        return self._by_size[numel]

    def after(self, seen: Seen) -> list[Seen]:
        """The later tensors of its size."""
        pool = self.of_size(math.prod(seen.snapshot.shape))
        return pool[next(position for position, item in enumerate(pool) if item is seen) + 1 :]

    def dropout_after(self, seen: Seen) -> Seen | None:
        """What C++ made of it, if its next step was a dropout that changed something."""
        return next((item for item in self.after(seen)[:1] if "dropout" in item.operator), None)

    def _candidates(
        self, target: Target, ranked: Iterable[Seen]
    ) -> Iterator[tuple[Seen, torch.Tensor]]:
        for seen in list(ranked)[:_NEAREST]:
            if len(flat := _flat(seen.snapshot.tensor())) == len(target.flat):
                yield seen, flat

    def find(self, target: Target) -> Match:
        pool, sample, norm = (
            self.of_size(target.numel),
            _sample(target.flat),
            target.flat.norm().item(),
        )

        def distance(seen: Seen) -> tuple[float, float]:
            return (seen.sample - sample).abs().sum().item(), abs(seen.norm - norm)

        errors = []
        for seen, flat in self._candidates(target, sorted(pool, key=distance)):
            errors.append((flat - target.flat).abs().max().item() / (target.largest or 1))
            if target.accepts(target.flat, flat):
                return Match("same", errors[-1], seen)
        ordered = target.flat.sort()[0]
        for seen, flat in self._candidates(
            target, sorted(pool, key=lambda seen: abs(seen.norm - norm))
        ):
            if target.accepts(ordered, flat := flat.sort()[0]):
                return Match(
                    "reordered", (flat - ordered).abs().max().item() / (target.largest or 1), seen
                )
        return Match("none", min(errors, default=None))
