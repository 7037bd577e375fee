#pragma once

#include <ATen/core/Tensor.h>

namespace port {

// Over the last dimension, with one block for each row.
at::Tensor softmax(const at::Tensor& x);

}  // namespace port
