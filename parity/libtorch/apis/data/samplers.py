"""Samplers, over epochs, ranks and sizes."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar

from torch.utils import data

from parity.core.model.calls import Call, Choose, Sample, call
from parity.core.model.case import Step
from parity.libtorch.apis.driver import Definitions, Driver, calls_of, script_call
from parity.libtorch.apis.scripted import Scripted, driver_step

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
_CONSTRUCTION = """explicit Driver(parity::Call& call) : length(call.get<size_t>("size")) {{
  {}
}}"""
_OF_EACH_RANK = """for (const size_t rank : call.get<std::vector<size_t>>("ranks"))
    samplers.emplace_back(length, call.get<size_t>("num_replicas"), rank, !call.get<bool>("drop_last"));"""
_TAKE = "batches.push_back(*batch);"
# A stream says only how many to take.
_TAKE_COUNTED = """auto& indices = batches.emplace_back(batch->size());
              std::iota(indices.begin(), indices.end(), (batches.size() - 1) * batch_size);"""


class Ranks(Driver):
    """The samplers of all the ranks, or of one."""

    cpp_fields: ClassVar = {
        "samplers": "std::list<$type> samplers;",
        "length": "size_t length = 0;",
    }

    def __init__(
        self,
        kind: Any,
        size: int,
        num_replicas: int = 1,
        rank: int | None = None,
        drop_last: bool = False,
    ) -> None:
        self.makers = [kind]
        if isinstance(kind, partial):  # a distributed one
            options = {"num_replicas": num_replicas, "drop_last": drop_last}
            self.makers = [partial(kind, rank=r, **options) for r in _ranks(num_replicas, rank)]
        self.resize(size)

    @script_call("void resize(size_t size) { length = size; }")
    def resize(self, size: int) -> None:
        self.length = size
        self.samplers = [make(range(size)) for make in self.makers]

    # As a DataLoader does it: a reset, then batches until there are none.
    @script_call("""
        auto order(size_t epoch, size_t batch_size) {
          std::vector<std::vector<std::vector<size_t>>> ranks;
          for (auto& sampler : samplers) {
            $set_epoch
            sampler.reset(length);
            auto& batches = ranks.emplace_back();
            while (const auto batch = sampler.next(batch_size)) {
              $take
              TORCH_CHECK(batches.size() <= length + 1, "the epoch does not end");
            }
          }
          return ranks;
        }""")
    def order(self, epoch: int = 0, batch_size: int = 2) -> list[list[list[int]]]:
        for sampler in self.samplers:
            if hasattr(sampler, "set_epoch"):
                sampler.set_epoch(epoch)
        return [list(data.BatchSampler(sampler, batch_size, False)) for sampler in self.samplers]

    @script_call("""
        void properties(size_t batch_size, size_t epochs) {
          std::set<decltype(order(0, 0))> orders;
          std::set<size_t> reached, distinct;
          std::map<size_t, size_t> epochs_repeated;
          std::vector<std::vector<size_t>> batch_sizes;
          size_t always_repeated = 0;
          for (size_t epoch = 0; epoch < epochs; ++epoch) {
            std::map<size_t, size_t> seen;
            batch_sizes.clear();
            for (const auto& batches : *orders.insert(order(epoch, batch_size)).first) {
              batch_sizes.emplace_back();
              for (const auto& batch : batches) {
                batch_sizes.back().push_back(batch.size());
                for (const size_t index : batch) {
                  reached.insert(index);
                  if (++seen[index] == 2) always_repeated += ++epochs_repeated[index] == epochs;
                }
              }
            }
            distinct.insert(seen.size());
          }
          show("batch_sizes", batch_sizes);
          show("in_range", reached.empty() || *reached.rbegin() < length);
          show("distinct_in_an_epoch", distinct);
          show("reached_in_all_epochs", reached.size());
          show("repeated_in_every_epoch", always_repeated);
          show("order_changes", orders.size() > 1);
        }""")
    def properties(self, batch_size: int = 2, epochs: int = _EPOCHS) -> None:
        """Shows what must hold in any order.

        The count of distinct indices shows ranks that overlap.
        """
        orders = [self.order(epoch, batch_size) for epoch in range(epochs)]
        seen = [Counter(i for rank in each for batch in rank for i in batch) for each in orders]
        reached = set().union(*seen)
        self.show("batch_sizes", [list(map(len, batches)) for batches in orders[-1]])
        self.show("in_range", reached <= set(range(self.length)))
        self.show("distinct_in_an_epoch", sorted(set(map(len, seen))))
        self.show("reached_in_all_epochs", len(reached))
        self.show("repeated_in_every_epoch", sum(all(n[i] > 1 for n in seen) for i in reached))
        self.show("order_changes", any(each != orders[0] for each in orders))


def _ranks(num_replicas: int, rank: int | None) -> list[int]:
    return list(range(max(num_replicas, 1))) if rank is None else [rank]


class Sampler(Scripted):
    methods = calls_of(Ranks)
    defaults = {"num_replicas": 1, "rank": None, "drop_last": False}  # noqa: RUF012

    def __init__(self, label: str, kind: Any) -> None:
        self.label, self.kind, self.is_distributed = label, kind, isinstance(kind, partial)
        words = {
            "type": label,
            "set_epoch": "sampler.set_epoch(epoch);" if self.is_distributed else "",
            "take": _TAKE_COUNTED if label.endswith("StreamSampler") else _TAKE,
        }
        self.definitions = Definitions(Ranks, words)
        made = _OF_EACH_RANK if self.is_distributed else "samplers.emplace_back(length);"
        self.entry = self.definitions.entry(label, self.methods, _CONSTRUCTION.format(made))
        self.driver = partial(Ranks, kind)

    def construction(self, call: Call) -> Step:
        step = driver_step(Ranks, self.label, call)
        values = step.cpp_values
        ranks = _ranks(values["num_replicas"], values["rank"])
        return replace(step, method="", cpp_values={**values, "ranks": ranks})

    def draw(self, choose: Choose) -> Sample:
        sizes, options = [4, 1, 2, 5, 7, 12, 0], {}
        if self.is_distributed:
            options = {
                "num_replicas": choose([*[1, 2, 3, 5, 2, 3] * 5, 0]),
                "drop_last": choose([False, True]),
            }
        batch_size = choose([2, 1, 3, 20, 2, 1, 0])
        order = "order", call(choose([0, 1, 5]), batch_size)
        script = [choose([("properties", call(batch_size))] * 2 + [order])]
        # What one rank alone reaches is a matter of chance, so it is asked only for its order.
        if self.is_distributed and choose([0, 0, 0, 1]):
            options["rank"], script = choose([0, 1, 3]), [order]
        if choose([0, 0, 1]):
            script += [("resize", call(choose(sizes))), script[0]]
        return Sample(None, call(choose(sizes), **options), tuple(script))
