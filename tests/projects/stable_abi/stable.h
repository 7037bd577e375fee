#pragma once

#include <torch/csrc/stable/ops.h>
#include <torch/csrc/stable/tensor.h>

#ifndef TORCH_TARGET_VERSION
#error the user's code has to see its own macro
#endif

namespace port {

using torch::stable::Tensor;

inline void scale_into(Tensor& out, const Tensor& x, double factor) {
  STD_TORCH_CHECK(x.is_contiguous() && out.is_contiguous(), "the tensors must be contiguous");
  for (int64_t index = 0; index < x.numel(); ++index) {
    out.mutable_data_ptr<float>()[index] = factor * x.const_data_ptr<float>()[index];
  }
}

inline Tensor scaled(const Tensor& x, double factor) {
  Tensor out = torch::stable::empty_like(x);
  scale_into(out, x, factor);
  return out;
}

inline Tensor viewed(Tensor x, torch::headeronly::IntHeaderOnlyArrayRef sizes) {
  return torch::stable::view(x, sizes);
}

}  // namespace port
