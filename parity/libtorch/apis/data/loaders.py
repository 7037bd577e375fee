"""Data loaders, over the numbers up to a size."""

from __future__ import annotations

from typing import Any, ClassVar

import torch
from torch.utils import data

from parity.libtorch.apis.driver import helper, script_call
from parity.libtorch.apis.use import UseDriver


class Loaders(UseDriver):
    pools: ClassVar = {
        "size": [7, 4, 1],
        "batch_size": [2, 1, 9],
        "drop_last": [False, True],
        "workers": [0, 2],
        "mean": [0.0, 0.5],
    }

    @helper(
        "auto numbers(int64_t size) { return torch::data::datasets::TensorDataset(torch::arange(size)); }"
    )
    def numbers(self, size: int) -> Any:
        return range(size)

    @helper("""
        auto epoch(torch::data::Iterator<std::vector<torch::data::TensorExample>> batch, decltype(batch) end) {
          std::vector<std::vector<int64_t>> batches;
          for (; batch != end; ++batch) {
            batches.emplace_back();
            for (const auto& example : *batch) batches.back().push_back(example.data.item<int64_t>());
          }
          return batches;
        }""")
    def epoch(self, loader: data.DataLoader[int]) -> list[list[int]]:
        return [batch.tolist() for batch in loader]

    @script_call("""
        void default_order(int64_t size) {
          auto loader = torch::data::make_data_loader(numbers(size));
          const auto taken = epoch(loader->begin(), loader->end());
          show("distinct", std::set(taken.begin(), taken.end()));
          show("is_in_order", std::ranges::is_sorted(taken));
        }""")
    def default_order(self, size: int) -> None:
        taken = self.epoch(data.DataLoader(self.numbers(size)))
        self.show("distinct", sorted(taken))
        self.show("is_in_order", taken == sorted(taken))

    @script_call("""
        auto batches(int64_t size, size_t batch_size, bool drop_last) {
          auto loader = torch::data::make_data_loader<torch::data::samplers::SequentialSampler>(
              numbers(size), torch::data::DataLoaderOptions(batch_size).drop_last(drop_last));
          return std::vector{epoch(loader->begin(), loader->end()), epoch(loader->begin(), loader->end())};
        }""")
    def batches(self, size: int, batch_size: int, drop_last: bool) -> list[list[list[int]]]:
        loader = data.DataLoader(self.numbers(size), batch_size, drop_last=drop_last)
        return [self.epoch(loader), self.epoch(loader)]

    @script_call("""
        auto with_workers(size_t workers, bool drop_last) {
          auto loader = torch::data::make_data_loader<torch::data::samplers::SequentialSampler>(
              numbers(25), torch::data::DataLoaderOptions(2).drop_last(drop_last).workers(workers));
          return epoch(loader->begin(), loader->end());
        }""")
    def with_workers(self, workers: int, drop_last: bool) -> list[list[int]]:
        options = {"num_workers": workers, "drop_last": drop_last, "collate_fn": list}
        return list(data.DataLoader(self.numbers(25), 2, **options))  # type: ignore[arg-type]

    @script_call("""
        auto transformed(size_t batch_size, double mean) {
          using namespace torch::data;
          auto images = datasets::TensorDataset(torch::arange(24.).view({3, 2, 2, 2}))
              .map(transforms::Normalize<example::NoTarget>({mean, 1}, {2, 4}))
              .map(transforms::Stack<TensorExample>());
          auto loader = make_data_loader<samplers::SequentialSampler>(images, batch_size);
          std::vector<torch::Tensor> stacked;
          for (const auto& batch : *loader) stacked.push_back(batch.data);
          return stacked;
        }""")
    def transformed(self, batch_size: int, mean: float) -> list[torch.Tensor]:
        means, deviations = torch.tensor([[mean, 1], [2, 4]]).view(2, 2, 1, 1)
        images = (torch.arange(24.0).view(3, 2, 2, 2) - means) / deviations
        return [batch for [batch] in data.DataLoader(data.TensorDataset(images), batch_size)]

    @script_call("""
        auto set_epoch_reshuffles() {
          torch::data::samplers::DistributedRandomSampler sampler(20);
          auto loader = torch::data::make_data_loader(numbers(20), sampler, 20);
          const auto first = epoch(loader->begin(), loader->end());
          sampler.set_epoch(1);
          return epoch(loader->begin(), loader->end()) != first;
        }""")
    def set_epoch_reshuffles(self) -> bool:
        sampler: Any = data.DistributedSampler(self.numbers(20), 1, 0)
        loader = data.DataLoader(self.numbers(20), 20, sampler=sampler)
        first = self.epoch(loader)
        sampler.set_epoch(1)
        return self.epoch(loader) != first
