"""Workarounds for samplers and data loaders."""

from typing import Any

import torch
from torch.utils import data

from parity.libtorch.apis.workarounds.workaround import workaround


@workaround(
    "distributed-sampler-drops-the-same",
    "distributed-sampler-repeats-the-same",
    "distributed-sampler-out-of-range",
    "distributed-sampler-blocks",
    "random-sampler-order",
    code="""
        // #include <ATen/CPUGeneratorImpl.h>. To keep the order of the data, take torch::arange.
        const auto order = torch::randperm(size, at::detail::createCPUGenerator(seed + epoch), torch::kLong);
        const int64_t each = (drop_last ? size : size + replicas - 1) / replicas;
        auto indices = order.index_select(0, torch::arange(rank, each * replicas, replicas) % size);""",
    around="""
        const int64_t size = 7, replicas = 3, rank = 1, seed = 0, epoch = 2; const bool drop_last = false;
        $code return indices;""",
    plain="data::samplers::DistributedRandomSampler sampler(size, replicas, rank, !drop_last); sampler.set_epoch(epoch); sampler.reset(); const auto taken = *sampler.next(size); auto indices = torch::tensor(std::vector<int64_t>(taken.begin(), taken.end()));",
)
def own_order() -> Any:
    """Work out the indices of an epoch as Python's DistributedSampler does."""
    sampler: Any = data.DistributedSampler(range(7), 3, 1)  # type: ignore[arg-type]
    sampler.set_epoch(2)
    return torch.tensor(list(sampler))


_LOADED = """
    std::vector<torch::Tensor> taken;
    for (const auto& batch : *loader) taken.push_back(batch[0].data);"""


@workaround(
    "loader-shuffles",
    code="auto loader = torch::data::make_data_loader<torch::data::samplers::SequentialSampler>(dataset);",
    around=f"const data::datasets::TensorDataset dataset(torch::arange(9)); $code {_LOADED} return taken;",
    plain="auto loader = data::make_data_loader(dataset);",
)
def in_order() -> Any:
    """Name the sampler."""
    return [batch[0] for [batch] in data.DataLoader(data.TensorDataset(torch.arange(9)))]


@workaround(
    "loader-copies-sampler",
    code="""
        sampler.set_epoch(epoch);
        loader = torch::data::make_data_loader(dataset, sampler, options);""",
    around=f"""
        const data::datasets::TensorDataset dataset(torch::arange(9));
        data::samplers::DistributedRandomSampler sampler(9); const data::DataLoaderOptions options;
        auto loader = data::make_data_loader(dataset, sampler, options);
        std::vector<Tensor> orders;
        for (const size_t epoch : {{0, 1}}) {{ $code {_LOADED} orders.push_back(torch::stack(taken)); }}
        return orders[0].equal(orders[1]);""",
    plain="sampler.set_epoch(epoch);",
)
def each_epoch() -> Any:
    """Make a new loader for each epoch."""
    dataset = data.TensorDataset(torch.arange(9))
    sampler: Any = data.DistributedSampler(dataset, 1, 0)
    loader = data.DataLoader(dataset, sampler=sampler)
    first = list(loader)
    sampler.set_epoch(1)
    return list(loader) == first
