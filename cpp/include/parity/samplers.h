// Drives a sampler on each of its ranks. parity/scripts/samplers.py does the same in Python.
#pragma once

#include <parity/port.h>
#include <torch/data/samplers.h>

#include <set>

namespace parity {

template <class Sampler>
struct Ranks {
  using Batches = std::vector<std::vector<size_t>>;
  size_t size;
  std::vector<std::unique_ptr<Sampler>> samplers = {};

  // As a DataLoader does it: a reset, then batches until there are none.
  std::vector<Batches> epoch(size_t number, size_t batch_size) {
    std::vector<Batches> ranks;
    for (auto& sampler : samplers) {
      if constexpr (requires { sampler->set_epoch(number); }) sampler->set_epoch(number);
      sampler->reset(size);
      Batches& batches = ranks.emplace_back();
      size_t given = 0;
      while (const auto batch = sampler->next(batch_size)) {
        if constexpr (requires { batch->begin(); }) {
          batches.push_back(*batch);
        } else {  // a stream says only how many to take
          std::generate_n(std::back_inserter(batches.emplace_back()), batch->size(),
                          [&] { return given++; });
        }
        if (batches.size() > size + 1) throw std::runtime_error("the epoch does not end");
      }
    }
    return ranks;
  }

  Value properties(size_t epochs, size_t batch_size) {
    std::set<size_t> reached;
    std::map<size_t, size_t> epochs_repeated;
    std::set<std::vector<Batches>> orders;
    std::vector<std::vector<size_t>> batch_sizes;
    std::vector<size_t> distinct;
    for (size_t number = 0; number < epochs; ++number) {
      const auto ranks = epoch(number, batch_size);
      std::set<size_t> seen, repeated;
      batch_sizes.clear();
      for (const Batches& batches : ranks) {
        batch_sizes.emplace_back();
        for (const auto& batch : batches) {
          batch_sizes.back().push_back(batch.size());
          for (const size_t index : batch) {
            if (!seen.insert(index).second) repeated.insert(index);
          }
        }
      }
      for (const size_t index : repeated) ++epochs_repeated[index];
      distinct.push_back(seen.size());
      reached.insert(seen.begin(), seen.end());
      orders.insert(ranks);
    }
    Value found = Value::map();
    found.insert("batch_sizes", to_value(batch_sizes));
    found.insert("in_range", to_value(reached.empty() || *reached.rbegin() < size));
    found.insert("distinct_in_an_epoch", to_value(std::set(distinct.begin(), distinct.end())));
    found.insert("reached_in_all_epochs", to_value(reached.size()));
    size_t always = 0;
    for (const auto& [index, count] : epochs_repeated) always += count == epochs;
    found.insert("repeated_in_every_epoch", to_value(always));
    found.insert("order_changes", to_value(orders.size() > 1));
    return found;
  }
};

template <class Sampler>
Value run_sampler(Call& call) {
  const auto make = [&] {
    Ranks<Sampler> ranks{call.get<size_t>("size")};
    if constexpr (std::derived_from<Sampler, torch::data::samplers::DistributedSampler<>>) {
      for (const size_t rank : call.get<std::vector<size_t>>("ranks")) {
        ranks.samplers.push_back(std::make_unique<Sampler>(
            ranks.size, call.get<size_t>("num_replicas"), rank, !call.get<bool>("drop_last")));
      }
    } else {
      ranks.samplers.push_back(std::make_unique<Sampler>(ranks.size));
    }
    return ranks;
  };
  if (call.constructing()) return adopt(call, make);
  auto& ranks = adopted(call, make);
  if (call.is("resize")) return ranks.size = call.get<size_t>("size"), Value();
  const auto batch_size = call.get<size_t>("batch_size");
  if (call.is("order")) return to_value(ranks.epoch(call.get<size_t>("epoch"), batch_size));
  return ranks.properties(call.get<size_t>("epochs"), batch_size);
}

}  // namespace parity
