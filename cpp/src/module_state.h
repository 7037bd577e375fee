// Reads and writes the parameters and buffers of a module.
#pragma once

#include <parity/call.h>

#include <map>

namespace parity {

// Adds copies of the parameters and buffers, which later writes leave alone.
void observe_copies(const ModuleView& module, Value& observation);

// Copies in each of `weights` whose name and shape fit.
void load_weights(const ModuleView& module, const Value& weights);

// The module's modes, and each tensor's kind, dtype, shape and identity, without its values.
Value describe_module(const ModuleView& module);

// Takes the gradients, and leaves none behind.
Value take_gradients(const ModuleView& module);

// Remembers a module's tensors by their hashes, so that a large model need not cross on each step.
class Changes {
 public:
  explicit Changes(const ModuleView& module);
  Value among(const Value& tensors) const;

 private:
  std::map<std::string, size_t> hashes_;
};

}  // namespace parity
