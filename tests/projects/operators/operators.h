#pragma once

#include <torch/torch.h>

namespace ops {

using torch::Tensor;
using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

inline Tensor doubled(const Tensor& x) {
  Tensor y = torch::empty(x.sizes());
  for (int64_t i = 0; i < x.numel(); ++i) y.data_ptr<float>()[i] = 2 * x.data_ptr<float>()[i];
  return y;
}

inline Tensor dangling(const Tensor& x) {
  std::vector<float> values(x.numel() + 64);
  for (int64_t i = 0; i < x.numel(); ++i) values[i + 64] = 2 * x.data_ptr<float>()[i];
  return torch::from_blob(values.data() + 64, x.sizes());
}

inline Tensor into_scratch(const Tensor& x) {
  static Tensor scratch = torch::empty({0});
  return scratch.resize_(x.sizes()).copy_(2 * x.detach());
}

enum Flaw { kNone, kUndefined, kSecond, kContiguousGradient, kSpoiling };

struct Cube : torch::autograd::Function<Cube> {
  static Tensor forward(AutogradContext* context, const Tensor& x, int64_t flaw) {
    context->save_for_backward({x});
    context->saved_data["flaw"] = flaw;
    return x * x * x;
  }
  static variable_list backward(AutogradContext* context, const variable_list& gradients) {
    const Tensor x = context->get_saved_variables()[0];
    const auto flaw = context->saved_data["flaw"].toInt();
    Tensor incoming = gradients[0];
    if (flaw == kUndefined) return {Tensor(), Tensor()};
    if (flaw == kContiguousGradient) incoming = incoming.as_strided(x.sizes(), {x.size(1), 1});
    if (flaw == kSpoiling) return {incoming.mul_(3) * x * x, Tensor()};
    return {incoming * 3 * x * (flaw == kSecond ? x.detach() : x), Tensor()};
  }
};

inline Tensor cube(const Tensor& x, int64_t flaw) { return Cube::apply(x, flaw); }

inline void halve(const at::Half* x, at::Half* out, int n) {
  while (n--) out[n] = x[n] / 2;
}

}  // namespace ops

TORCH_LIBRARY(mine, library) {
  library.def("forward_only(Tensor x) -> Tensor");
  library.impl("forward_only", torch::kCPU, ops::doubled);
  library.def("parts(Tensor x, int[] sizes, float? scale=None) -> (Tensor[], int)",
              [](const at::Tensor& x, at::IntArrayRef sizes, std::optional<double> scale) {
                return std::tuple((x * scale.value_or(1)).split(sizes), x.dim());
              });
}
