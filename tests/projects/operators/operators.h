#pragma once

#include <ATen/Parallel.h>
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

// Splits its work as a thread pool would. The wrong one keeps only the last thread's part.
inline Tensor total(const Tensor& x, bool keeps_all) {
  Tensor sum = torch::zeros({});
  for (const Tensor& part : x.flatten().chunk(at::get_num_threads())) {
    sum = keeps_all ? sum + part.sum() : part.sum();
  }
  return sum;
}

inline Tensor row_sums(const Tensor& x, int64_t how) {
  TORCH_CHECK(how != 0 || x.sizes() == at::IntArrayRef({4, 6}), "x must be 4 by 6");
  if (how == 1 && x.sizes() != at::IntArrayRef({4, 6})) throw std::invalid_argument("not 4 by 6");
  if (how == 2) std::ignore = std::vector<int>(5).at(x.size(0));
  return (how == 3 ? x.view({4, 6}) : x).sum(-1);
}

inline Tensor stored_imaginary_parts(const Tensor& z) {
  const Tensor parts = torch::from_blob(const_cast<void*>(z.const_data_ptr()), {z.numel(), 2});
  return parts.select(1, 1).clone();
}

struct Scale : torch::autograd::Function<Scale> {
  static Tensor forward(AutogradContext* context, const Tensor& x, const Tensor& gain, bool clears) {
    context->save_for_backward({x, gain});
    context->saved_data["clears"] = clears;
    return x * gain;
  }
  static variable_list backward(AutogradContext* context, const variable_list& gradients) {
    const auto saved = context->get_saved_variables();
    Tensor sum = torch::empty_like(saved[1]);
    if (context->saved_data["clears"].toBool()) sum.zero_();
    return {gradients[0] * saved[1], sum.add_((gradients[0] * saved[0]).sum(0)), Tensor()};
  }
};

// `left` names what it builds on memory that was never written.
struct Gain : torch::nn::Module {
  explicit Gain(std::string left) : left(std::move(left)) {}
  Tensor forward(const Tensor& x) {
    Tensor start = torch::empty({6});
    if (left != "buffer") start.zero_();
    peak.copy_(torch::fmax(start, x.detach().abs().amax(0)));
    return Scale::apply(x, gain, left != "gradient");
  }
  std::string left;
  Tensor gain = register_parameter("gain", torch::ones({6}));
  Tensor peak = register_buffer("peak", torch::zeros({6}));
};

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
