// Adapts a torch::jit::Module.
#pragma once

#include <parity/boxed.h>
#include <parity/object.h>
#include <torch/csrc/jit/api/module.h>

namespace parity {

class ScriptModuleView final : public ModuleView {
 public:
  explicit ScriptModuleView(torch::jit::Module module) : module_(std::move(module)) {}
  Value parameters() const override { return named(module_.named_parameters()); }
  Value buffers() const override { return named(module_.named_buffers()); }
  Value training() const override {
    Value flags = Value::map();
    for (const auto& part : module_.named_modules()) {
      flags.insert(part.name, Value::of_bool(part.value.is_training()));
    }
    return flags;
  }
  void train(bool on) override { module_.train(on); }
  void to(at::Device device) override {
    for (const at::Tensor& tensor : module_.parameters()) move_to_plug_in(tensor, device);
    for (const at::Tensor& tensor : module_.buffers()) move_to_plug_in(tensor, device);
    module_.to(device);
  }

 private:
  static Value named(const auto& tensors) {
    Value map = Value::map();
    for (const auto& item : tensors) map.insert(item.name, Value::of_tensor(item.value));
    return map;
  }

  torch::jit::Module module_;
};

// A template, so that only a suite which has such a module compiles it.
template <std::same_as<torch::jit::Module> Module>
struct Adapter<Module> {
  static void adopt(Subject& subject, Module& module) {
    // Freezing turns the weights into constants, and takes the mode away.
    if (module.hasattr("training")) {
      subject.module = std::make_shared<ScriptModuleView>(module);
      subject.runtime = "TorchScript";
    } else {
      subject.runtime = "frozen TorchScript";
    }
  }

  static Value call(const Call& call, Module& module, const char* name) {
    const auto method = module.find_method(std::string(name) == "operator()" ? "forward" : name);
    if (!method && module.hasattr(name)) return unboxed(module.attr(name));
    if (!method) throw Inexpressible{text_of("the TorchScript module has no method ", name)};
    const c10::ArrayRef<c10::Argument> parameters = method->function().getSchema().arguments();
    return unboxed((*method)(stack_for(call, parameters.slice(1))));
  }
};

}  // namespace parity
