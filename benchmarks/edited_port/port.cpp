#include "port.h"

namespace port {

BlockImpl::BlockImpl(int64_t width) {
  norm = register_module("norm", torch::nn::LayerNorm(torch::nn::LayerNormOptions({width})));
  up = register_module("up", torch::nn::Linear(width, 4 * width));
  down = register_module("down", torch::nn::Linear(4 * width, width));
}

torch::Tensor BlockImpl::forward(const torch::Tensor& x) { return x + down(torch::gelu(up(norm(x)))); }

}  // namespace port
