// The backward pass of a step. parity/engine/sides/backward.py does the same in Python.
#pragma once

#include <parity/value.h>

namespace parity {

// Returns whether any of the `results` has a gradient. `layout` is that of their cotangents.
// If `spoils` is given, it is told whether the pass has changed them.
bool backward(const std::vector<at::Tensor>& results, uint64_t seed, std::string_view layout,
              bool* spoils = nullptr);

// The same for the gradients of the `leaves`, which so get second derivatives.
bool backward_twice(const std::vector<at::Tensor>& results, uint64_t seed,
                    const std::vector<at::Tensor>& leaves);

}  // namespace parity
