"""Samplers, over epochs, ranks and sizes. cpp/include/parity/samplers.h is the twin."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from torch.utils import data

from parity.apis.scripted import Scripted, driver_step, methods_of
from parity.codegen.scripts import driven_entry
from parity.model.calls import Call, Choose, Sample, call
from parity.model.case import Step

# Python's twin of each. A stream has no order, so only its batch sizes say anything.
TWINS: Mapping[str, Any] = {
    "SequentialSampler": data.SequentialSampler,
    "RandomSampler": data.RandomSampler,
    "StreamSampler": data.SequentialSampler,
    "DistributedSequentialSampler": partial(data.DistributedSampler, shuffle=False),
    "DistributedRandomSampler": partial(data.DistributedSampler, shuffle=True),
}
# Enough that a shuffle which can reach an index, or change the order, all but surely does.
_EPOCHS = 40


class Ranks:
    """The samplers of all the ranks, or of one."""

    def __init__(
        self,
        kind: Any,
        size: int,
        num_replicas: int = 1,
        rank: int | None = None,
        drop_last: bool = False,
    ) -> None:
        ranks = _ranks(num_replicas, rank)
        options = [{"num_replicas": num_replicas, "rank": r, "drop_last": drop_last} for r in ranks]
        self._makers = [
            partial(kind, **own) for own in (options if isinstance(kind, partial) else [{}])
        ]
        self.resize(size)

    def resize(self, size: int) -> None:
        self._size = size
        self._samplers = [make(range(size)) for make in self._makers]

    def order(self, epoch: int = 0, batch_size: int = 2) -> list[list[list[int]]]:
        for sampler in self._samplers:
            if hasattr(sampler, "set_epoch"):
                sampler.set_epoch(epoch)
        return [list(data.BatchSampler(sampler, batch_size, False)) for sampler in self._samplers]

    def properties(self, batch_size: int = 2, epochs: int = _EPOCHS) -> dict[str, Any]:
        """What must hold in any order. The count of distinct indices shows ranks that overlap."""
        orders = [self.order(epoch, batch_size) for epoch in range(epochs)]
        seen = [Counter(i for rank in order for batch in rank for i in batch) for order in orders]
        reached = set().union(*seen)
        return {
            "batch_sizes": [list(map(len, batches)) for batches in orders[-1]],
            "in_range": reached <= set(range(self._size)),
            "distinct_in_an_epoch": sorted(set(map(len, seen))),
            "reached_in_all_epochs": len(reached),
            "repeated_in_every_epoch": sum(all(counts[i] > 1 for counts in seen) for i in reached),
            "order_changes": any(order != orders[0] for order in orders),
        }


def _ranks(num_replicas: int, rank: int | None) -> list[int]:
    return list(range(max(num_replicas, 1))) if rank is None else [rank]


class Sampler(Scripted):
    methods = methods_of(Ranks, "order properties resize")
    defaults = {"num_replicas": 1, "rank": None, "drop_last": False}  # noqa: RUF012

    def __init__(self, label: str, kind: Any) -> None:
        self.label, self._is_distributed = label, isinstance(kind, partial)
        self.entry = driven_entry(label, "run_sampler", label)
        self.driver = partial(Ranks, kind)

    def construction(self, call: Call) -> Step:
        step = driver_step(Ranks, self.label, call)
        values = step.cpp_values
        ranks = _ranks(values["num_replicas"], values["rank"])
        return replace(step, method="", cpp_values={**values, "ranks": ranks})

    def draw(self, choose: Choose) -> Sample:
        sizes, options = [4, 1, 2, 5, 7, 12, 0], {}
        if self._is_distributed:
            options = {
                "num_replicas": choose([*[1, 2, 3, 5, 2, 3] * 5, 0]),
                "drop_last": choose([False, True]),
            }
        batch_size = choose([2, 1, 3, 20, 2, 1, 0])
        order = "order", call(choose([0, 1, 5]), batch_size)
        script = [choose([("properties", call(batch_size))] * 2 + [order])]
        # What one rank alone reaches is a matter of chance, so it is asked only for its order.
        if self._is_distributed and choose([0, 0, 0, 1]):
            options["rank"], script = choose([0, 1, 3]), [order]
        if choose([0, 0, 1]):
            script += [("resize", call(choose(sizes))), script[0]]
        return Sample(None, call(choose(sizes), **options), tuple(script))
