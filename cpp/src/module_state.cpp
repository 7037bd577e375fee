#include "module_state.h"

#include <ATen/MemoryOverlap.h>
#include <c10/core/GradMode.h>

namespace parity {
namespace {

template <class Visit>
void for_each_tensor(const Value& tensors, Visit visit) {
  for (size_t index = 0; index < tensors.items.size(); index += 2) {
    visit(tensors.items[index].text, tensors.items[index + 1].tensor);
  }
}

template <class Change>
Value with_each_tensor(const Value& tensors, Change change) {
  Value changed = Value::map();
  for_each_tensor(tensors, [&](const std::string& name, const at::Tensor& tensor) {
    changed.insert(name, change(tensor));
  });
  return changed;
}

size_t content_hash(const at::Tensor& tensor) {
  return std::hash<std::string_view>()(elements_of(tensor).bytes);
}

Value layout_of(const at::Tensor& tensor) {
  const bool has_data = tensor.has_storage() && tensor.numel();
  const void* identity = tensor.unsafeGetTensorImpl();
  return to_value(
      std::tuple(tensor.scalar_type(), tensor.sizes(), reinterpret_cast<uintptr_t>(identity),
                 reinterpret_cast<uintptr_t>(has_data ? tensor.const_data_ptr() : identity),
                 tensor.requires_grad()));
}

}  // namespace

void observe_copies(const ModuleView& module, Value& observation) {
  const auto copy = [](const at::Tensor& tensor) {
    return Value::of_tensor(tensor.detach().clone());
  };
  observation.insert("parameters", with_each_tensor(module.parameters(), copy));
  observation.insert("buffers", with_each_tensor(module.buffers(), copy));
}

void load_weights(const ModuleView& module, const Value& weights) {
  const c10::NoGradGuard no_grad;
  for (const Value& tensors : {module.parameters(), module.buffers()}) {
    for_each_tensor(tensors, [&](const std::string& name, const at::Tensor& own) {
      const Value* given = weights.find(name);
      if (!given || given->tensor.sizes() != own.sizes()) return;
      // An option may have brought an expanded tensor, which cannot be written to.
      if (at::has_internal_overlap(own) == at::MemOverlap::Yes) {
        if (own.allclose(given->tensor.to(own.options()), 0, 0, /*equal_nan=*/true)) return;
        own.set_data(own.clone());
      }
      own.copy_(given->tensor);
    });
  }
}

Value describe_module(const ModuleView& module) {
  Value description = Value::map();
  description.insert("parameters", with_each_tensor(module.parameters(), layout_of));
  description.insert("buffers", with_each_tensor(module.buffers(), layout_of));
  description.insert("training", module.training());
  return description;
}

Value take_gradients(const ModuleView& module) {
  const Value parameters = module.parameters();
  // All are read before any is reset, because two names may share a tensor.
  Value gradients = with_each_tensor(parameters, [](const at::Tensor& parameter) {
    return Value::of_tensor(parameter.is_leaf() ? parameter.grad() : at::Tensor());
  });
  for_each_tensor(parameters, [](const std::string&, const at::Tensor& parameter) {
    parameter.mutable_grad().reset();
  });
  return gradients;
}

Changes::Changes(const ModuleView& module) {
  for (const Value& tensors : {module.parameters(), module.buffers()}) {
    for_each_tensor(tensors, [&](const std::string& name, const at::Tensor& tensor) {
      hashes_[name] = content_hash(tensor);
    });
  }
}

Value Changes::among(const Value& tensors) const {
  Value changed = Value::map();
  for_each_tensor(tensors, [&](const std::string& name, const at::Tensor& tensor) {
    const auto before = hashes_.find(name);
    if (before == hashes_.end() || before->second != content_hash(tensor)) {
      changed.insert(name, Value::of_tensor(tensor));
    }
  });
  return changed;
}

}  // namespace parity
