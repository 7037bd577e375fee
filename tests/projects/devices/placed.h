// Ports that are all right on the CPU.
#pragma once

#include <torch/torch.h>

namespace port {

using torch::Tensor;

inline Tensor ramp_on_cpu(const Tensor& x) { return x + torch::arange(x.size(-1)); }
inline Tensor ramp(const Tensor& x) { return x + torch::arange(x.size(-1), x.options()); }

// Any device takes a number and indices from the CPU.
inline Tensor reversed_twice(const Tensor& x) {
  return x.index({torch::arange(x.size(0)).flip(0)}) * torch::tensor(2.0f);
}

inline float first_by_pointer(const Tensor& x) { return *x.const_data_ptr<float>(); }
inline float first(const Tensor& x) { return *x.cpu().const_data_ptr<float>(); }

inline Tensor look_up(const Tensor& table, const Tensor& ids) { return torch::embedding(table, ids); }
inline Tensor look_up_clamped(const Tensor& table, const Tensor& ids) {
  return look_up(table, ids.clamp_max(table.size(0) - 1));
}

inline Tensor packed(const Tensor& x, const Tensor& lengths) {
  return torch::nn::utils::rnn::pack_padded_sequence(x, lengths).data();
}

struct Scaled : torch::nn::Module {
  explicit Scaled(bool registers) {
    if (registers) register_buffer("scale", scale);
  }
  Tensor forward(const Tensor& x) { return fc(x) * scale; }
  torch::nn::Linear fc = register_module("fc", torch::nn::Linear(3, 3));
  Tensor scale = torch::arange(3.0f);
};

}  // namespace port
