// Hands a torch::nn::Module to the executor, and back to its entry.
#pragma once

#include <parity/call.h>
#include <torch/nn/module.h>

namespace parity {

class TorchModuleView final : public ModuleView {
 public:
  explicit TorchModuleView(torch::nn::Module& module) : module_(module) {}
  Value parameters() const override { return named(module_.named_parameters()); }
  Value buffers() const override { return named(module_.named_buffers()); }
  Value training() const override {
    Value flags = Value::map();
    std::as_const(module_).apply([&](const std::string& name, const torch::nn::Module& module) {
      flags.insert(name, Value::of_bool(module.is_training()));
    });
    return flags;
  }
  void train(bool on) override { module_.train(on); }
  void to(at::Device device) override {
    for (const auto& tensors : {module_.parameters(), module_.buffers()}) {
      for (const at::Tensor& tensor : tensors) move_to_plug_in(tensor, device);
    }
    module_.to(device);
  }

 private:
  static Value named(const torch::OrderedDict<std::string, at::Tensor>& tensors) {
    Value map = Value::map();
    for (const auto& item : tensors) map.insert(item.key(), Value::of_tensor(item.value()));
    return map;
  }

  torch::nn::Module& module_;
};

inline Value keep(Call& call, std::shared_ptr<torch::nn::Module> module) {
  call.subject.module = std::make_shared<TorchModuleView>(*module);
  call.subject.object = std::move(module);
  call.remember_tensors();
  return Value();
}

// One shared_ptr type for all adapters compiles much faster than one for each.
inline Value keep(Call& call, torch::nn::Module* module) {
  return keep(call, std::shared_ptr<torch::nn::Module>(module));
}

template <class Impl>
Impl& kept(Call& call) {
  return dynamic_cast<Impl&>(*static_cast<torch::nn::Module*>(call.subject.object.get()));
}

}  // namespace parity
