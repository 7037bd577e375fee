// What every module offers. parity/scripts/module_methods.py does the same in Python.
#pragma once

#include <parity/module.h>
#include <torch/serialize/archive.h>

#include <sstream>

namespace parity {

inline void spoil(const torch::nn::Module& module) {
  for (const auto& tensors : {module.parameters(), module.buffers()}) {
    for (const at::Tensor& tensor : tensors) tensor.data().fill_(7);
  }
}

inline Value flags_of(const Call& call, const torch::nn::Module& module) {
  Value flags = Value::map(), requires_grad = Value::map();
  for (const auto& item : module.named_parameters()) {
    requires_grad.insert(item.key(), Value::of_bool(item->requires_grad()));
  }
  bool all = true, any = false;
  for (const Value& item : call.subject.module->training().items) {
    if (item.is(Value::Kind::Bool)) all &= item.to_bool(), any |= item.to_bool();
  }
  flags.insert("requires_grad", std::move(requires_grad));
  flags.insert("all_training", Value::of_bool(all));
  flags.insert("any_training", Value::of_bool(any));
  return flags;
}

inline Value zero_grad(torch::nn::Module& module, bool set_to_none) {
  for (const at::Tensor& parameter : module.parameters()) {
    parameter.mutable_grad() = at::ones_like(parameter);
  }
  module.zero_grad(set_to_none);
  Value gradients = Value::list();
  for (const at::Tensor& parameter : module.parameters())
    gradients.append(to_value(parameter.grad()));
  return gradients;
}

// Of a module or an optimizer.
std::string checkpoint_of(const auto& saved) {
  std::ostringstream stream;
  torch::serialize::OutputArchive archive;
  saved.save(archive);
  archive.save_to(stream);
  return stream.str();
}

void load(auto& loading, const std::string& checkpoint) {
  if (checkpoint.empty()) throw std::runtime_error("nothing was saved");
  torch::serialize::InputArchive archive;
  archive.load_from(checkpoint.data(), checkpoint.size());
  loading.load(archive);
}

inline Value given_tensors(const Subject& subject) {
  Value seen = Value::map();
  for (const auto& [name, tensor] : subject.given) {
    Value facts = Value::map();
    facts.insert("values", to_value(tensor.detach()));
    facts.insert("requires_grad", to_value(tensor.requires_grad()));
    seen.insert(name, std::move(facts));
  }
  return seen;
}

inline Value module_method(Call& call) {
  auto module = std::static_pointer_cast<torch::nn::Module>(call.subject.object);
  if (call.is("zero_grad")) return zero_grad(*module, call.get<bool>("set_to_none"));
  if (call.is("given_tensors")) return given_tensors(call.subject);
  if (call.is("clone")) {
    const auto original = std::exchange(module, module->clone());
    spoil(*original);
    keep(call, module);
  } else if (call.is("to")) {
    module->to(call.get<at::ScalarType>("dtype"));
  } else if (call.is("train")) {
    module->train(call.get<bool>("mode"));
  } else if (call.is("freeze")) {
    for (const at::Tensor& parameter : module->parameters()) parameter.set_requires_grad(false);
  } else if (call.is("reload")) {
    const std::string checkpoint = checkpoint_of(*module);
    spoil(*module);
    load(*module, checkpoint);
  } else {
    throw Fault{"a module has no such method"};
  }
  return flags_of(call, *module);
}

}  // namespace parity
