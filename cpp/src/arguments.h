// The tensors that a request brings. parity/run/wire.py packs them.
#pragma once

#include <parity/value.h>

namespace parity {

struct Argument {
  at::Tensor tensor;
  at::Tensor leaf;  // defined if the gradient is wanted
};

// Makes the tensors that `descriptions` lists, and puts them in place of their indices in `values`.
std::vector<Argument> materialize(const Value& descriptions, at::Device device, Value& values);

}  // namespace parity
