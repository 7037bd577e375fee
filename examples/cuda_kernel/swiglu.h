#pragma once

#include <ATen/core/Tensor.h>

namespace port {

// silu(gate) * value, in one kernel on a GPU.
at::Tensor swiglu(const at::Tensor& gate, const at::Tensor& value);

}  // namespace port
