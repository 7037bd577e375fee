// The tensors that a request brings. parity/core/values/wire.py packs them.
#pragma once

#include <parity/value.h>

namespace parity {

struct Arguments {
  std::vector<at::Tensor> tensors;
  std::vector<at::Tensor> leaves;  // each is defined if its tensor's gradient is wanted
};

// Makes the tensors that `settings` lists, and puts them in place of their indices in `values`.
Arguments materialize(const Value& settings, at::Device device, Value& values);

}  // namespace parity
