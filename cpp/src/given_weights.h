// The weights of the Python object, for a port that takes them in its constructor.
#pragma once

#include <parity/value.h>

namespace parity {

// Each value is a tensor, or the name of an earlier one that it is tied to.
void give_weights(const Value& tensors);
void forget_weights();

}  // namespace parity
