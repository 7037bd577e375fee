#include "backward.h"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/ops/randn.h>
#include <ATen/ops/stack.h>
#include <torch/csrc/autograd/autograd.h>

#include <algorithm>

namespace parity {
namespace {

constexpr uint64_t kSecondSeeds = 500;

at::Tensor laid_out(const at::Tensor& drawn, std::string_view layout) {
  if (layout.empty() || !drawn.dim() || !drawn.numel()) return drawn;
  if (layout == "transposed") return drawn.transpose(0, -1).contiguous().transpose(0, -1);
  if (layout == "sliced") return at::stack({drawn, -drawn}, -1).select(-1, 0);
  if (layout == "expanded") return drawn.flatten()[0].clone().expand_as(drawn);
  if (layout == "channels-last") {
    return drawn.dim() == 4 ? drawn.contiguous(at::MemoryFormat::ChannelsLast) : drawn;
  }
  const at::Tensor padded = drawn.new_zeros({drawn.numel() + 1});
  return padded.slice(0, 1).view_as(drawn).copy_(drawn);
}

struct Roots {
  std::vector<at::Tensor> tensors, cotangents;
};

// A random cotangent, because a sum hides faults behind a softmax or a norm.
Roots roots_among(const std::vector<at::Tensor>& results, uint64_t seed, std::string_view layout) {
  Roots roots;
  for (const at::Tensor& tensor : results) {
    ++seed;
    if (!tensor.defined() || !tensor.requires_grad()) continue;
    const auto wide = tensor.is_complex() ? at::kComplexDouble : at::kDouble;
    const auto drawn = at::randn(tensor.sizes(), at::detail::createCPUGenerator(seed), wide);
    roots.tensors.push_back(tensor);
    roots.cotangents.push_back(laid_out(drawn.to(tensor.device(), tensor.scalar_type()), layout));
  }
  return roots;
}

}  // namespace

bool backward(const std::vector<at::Tensor>& results, uint64_t seed, std::string_view layout,
              bool* spoils) {
  const Roots roots = roots_among(results, seed, layout);
  if (roots.tensors.empty()) return false;
  torch::autograd::backward(roots.tensors, roots.cotangents, /*retain_graph=*/true);
  if (spoils) {
    const auto drawn_again = roots_among(results, seed, layout).cotangents;
    *spoils = !std::ranges::equal(roots.cotangents, drawn_again, &at::Tensor::equal);
  }
  return true;
}

bool backward_twice(const std::vector<at::Tensor>& results, uint64_t seed,
                    const std::vector<at::Tensor>& leaves) {
  const Roots roots = roots_among(results, seed, "");
  std::vector<at::Tensor> wanted = leaves;
  std::erase_if(wanted, [](const at::Tensor& leaf) { return !leaf.defined(); });
  if (roots.tensors.empty() || wanted.empty()) return false;
  const auto gradients =
      torch::autograd::grad(roots.tensors, wanted, roots.cotangents, /*retain_graph=*/true,
                            /*create_graph=*/true, /*allow_unused=*/true);
  return backward(gradients, seed + kSecondSeeds, "");
}

}  // namespace parity
