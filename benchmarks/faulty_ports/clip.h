// CLIP's image encoder with channels last, patches as a matrix product and attention written out.
#pragma once

#include <torch/torch.h>

#include <cmath>
#include <map>
#include <string>
#include <utility>
#include <vector>

namespace faulty_ports {

struct CLIP {
  using Tensor = torch::Tensor;

  std::map<std::string, Tensor> weights;
  std::string fault;

  bool is(const char* name) const { return fault == name; }
  const Tensor& w(const std::string& name) const { return weights.at(name); }

  static constexpr int64_t depth = 3, width = 32, heads = 4, head_dim = width / heads, patch = 4, grid = 3;

  CLIP(std::map<std::string, Tensor> state, std::string fault) : weights(std::move(state)), fault(std::move(fault)) {
    weights["patch"] = w("embeddings.patch_embedding.weight").permute({2, 3, 1, 0}).reshape({-1, width});
  }

  Tensor norm(const Tensor& x, const std::string& name) const {
    return torch::layer_norm(x, {width}, w(name + ".weight"), w(name + ".bias"));
  }

  Tensor preprocess(const Tensor& frames) const {
    auto rgb = (is("channels_bgr") ? frames : torch::stack({frames.select(3, 2), frames.select(3, 1), frames.select(3, 0)}, 3)).to(torch::kFloat);  // fault: channels_bgr
    auto mean = torch::tensor({0.48145466, 0.4578275, 0.40821073}, rgb.options());
    auto deviation = torch::tensor({0.26862954, 0.26130258, 0.27577711}, rgb.options());
    return is("image_statistics") ? (rgb - 127.5) / 127.5 : (rgb - 255 * mean) / (255 * deviation);  // fault: image_statistics
  }

  Tensor embed(const Tensor& pixels) const {
    const auto batch = pixels.size(0), rows = pixels.size(1) / patch, columns = pixels.size(2) / patch;
    auto patches = pixels.reshape({batch, rows, patch, columns, patch, 3}).transpose(2, 3).reshape({batch, rows * columns, -1});
    auto tokens = torch::cat({w("embeddings.class_embedding").expand({batch, 1, width}), patches.matmul(w("patch"))}, 1);
    const auto& table = w("embeddings.position_embedding");
    auto square = table.slice(0, 1).t().reshape({1, width, grid, grid});
    auto resized = torch::upsample_bilinear2d(square, {rows, columns}, !is("align_corners"));  // fault: align_corners
    return tokens + torch::cat({table.slice(0, 0, 1), resized.reshape({width, -1}).t()});
  }

  Tensor attention(const Tensor& x, const std::string& p) const {
    auto qkv = torch::linear(x, w(p + "in_proj_weight"), w(p + "in_proj_bias")).unflatten(-1, {3 * heads, head_dim}).transpose(1, 2).chunk(3, 1);
    auto scores = (qkv[0] / std::sqrt(double(head_dim))).matmul(qkv[1].transpose(2, 3));
    auto probs = scores.softmax(-1, torch::kFloat).to(x.dtype());
    return torch::linear(probs.matmul(qkv[2]).transpose(1, 2).flatten(2), w(p + "out_proj.weight"), w(p + "out_proj.bias"));
  }

  Tensor mlp(const Tensor& x, const std::string& p) const {
    auto hidden = torch::linear(x, w(p + "fc1.weight"), w(p + "fc1.bias"));
    hidden = is("gelu_for_quick_gelu") ? torch::gelu(hidden) : torch::silu(hidden * 1.702) / 1.702;  // fault: gelu_for_quick_gelu
    return torch::linear(hidden, w(p + "fc2.weight"), w(p + "fc2.bias"));
  }

  Tensor forward(const Tensor& frames) const {
    auto x = norm(embed(preprocess(frames).to(w("patch").dtype())), "ln_pre");
    for (int64_t i = 0; i < depth; ++i) {
      const auto p = "layers." + std::to_string(i) + ".";
      x = x + attention(norm(x, p + "ln_1"), p + "attn.");
      auto h = norm(x, p + "ln_2");
      auto update = mlp(h, p + "mlp.");
      x = (is("residual_after_norm") && i == 1 ? h : x) + update;  // fault: residual_after_norm
    }
    auto embedding = (is("final_norm_dropped") ? x : norm(x, "ln_post")).select(1, 0).mm(w("projection.weight").t());  // fault: final_norm_dropped
    auto wide = embedding.to(torch::kFloat);
    return (wide * wide.square().sum(-1, true).rsqrt()).to(x.dtype());
  }
};

}  // namespace faulty_ports
