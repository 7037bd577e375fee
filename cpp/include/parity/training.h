// What a training loop holds besides its weights. parity/engine/sides/training.py reads Python's.
#pragma once

#include <parity/call.h>
#include <torch/nn/module.h>
#include <torch/optim.h>

namespace parity {

template <class Options>
void read_options(const torch::optim::OptimizerOptions& any, Value& facts) {
  const auto* own = dynamic_cast<const Options*>(&any);
  if (!own) return;
  facts.insert("weight_decay", to_value(own->weight_decay()));
  if constexpr (requires { own->betas(); }) facts.insert("betas", to_value(own->betas()));
  if constexpr (requires { own->eps(); }) facts.insert("eps", to_value(own->eps()));
  if constexpr (requires { own->momentum(); }) facts.insert("momentum", to_value(own->momentum()));
}

template <class State>
void read_state(const torch::optim::OptimizerParamState& any, Value& facts) {
  const auto* own = dynamic_cast<const State*>(&any);
  if (!own) return;
#define PARITY_READ(name) \
  if constexpr (requires { own->name(); }) facts.insert(#name, to_value(own->name()))
  PARITY_READ(exp_avg);
  PARITY_READ(exp_avg_sq);
  PARITY_READ(square_avg);
  PARITY_READ(sum);
  PARITY_READ(momentum_buffer);
#undef PARITY_READ
}

// By the name of each parameter: its gradient, its group's options and its state.
template <class Optimizer>
Value read_training(const torch::nn::Module& model, const Optimizer* optimizer) {
  namespace optim = torch::optim;
  Value all = Value::map();
  for (const auto& item : model.named_parameters()) {
    Value facts = Value::map();
    facts.insert("gradient", Value::of_tensor(item->is_leaf() ? item->grad() : at::Tensor()));
    if constexpr (std::derived_from<Optimizer, optim::Optimizer>) {
      for (const auto& group : optimizer->param_groups()) {
        const auto is_it = [&](const at::Tensor& tensor) { return tensor.is_same(*item); };
        if (std::ranges::none_of(group.params(), is_it)) continue;
        facts.insert("lr", to_value(group.options().get_lr()));
        read_options<optim::SGDOptions>(group.options(), facts);
        read_options<optim::AdamOptions>(group.options(), facts);
        read_options<optim::AdamWOptions>(group.options(), facts);
        read_options<optim::RMSpropOptions>(group.options(), facts);
        read_options<optim::AdagradOptions>(group.options(), facts);
      }
      const auto state = optimizer->state().find(item->unsafeGetTensorImpl());
      if (state != optimizer->state().end()) {
        read_state<optim::SGDParamState>(*state->second, facts);
        read_state<optim::AdamParamState>(*state->second, facts);
        read_state<optim::AdamWParamState>(*state->second, facts);
        read_state<optim::RMSpropParamState>(*state->second, facts);
        read_state<optim::AdagradParamState>(*state->second, facts);
      }
    }
    all.insert(item.key(), std::move(facts));
  }
  return all;
}

}  // namespace parity
