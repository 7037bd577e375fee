// GPT-2 on a matrix of tokens, with LayerNorm written out, and fused attention and GELU.
#pragma once

#include <torch/torch.h>

#include <cmath>
#include <map>
#include <string>
#include <utility>
#include <vector>

namespace faulty_ports {

struct GPT2 {
  using Tensor = torch::Tensor;

  std::map<std::string, Tensor> weights;
  std::string fault;

  bool is(const char* name) const { return fault == name; }
  const Tensor& w(const std::string& name) const { return weights.at(name); }

  static constexpr int64_t depth = 4, width = 48, heads = 4, head_dim = width / heads;

  GPT2(std::map<std::string, Tensor> state, std::string fault) : weights(std::move(state)), fault(std::move(fault)) {
    for (auto& [name, tensor] : weights) {
      if (name.find(".c_") != std::string::npos && tensor.dim() == 2) tensor = tensor.t().contiguous();
    }
  }

  static std::string prefix(int64_t layer) { return "h." + std::to_string(layer) + "."; }

  Tensor norm(const Tensor& x, const std::string& name) const {
    auto wide = x.to(torch::kFloat);
    auto centered = wide - wide.mean(-1, true);
    auto variance = wide.var(-1, /*unbiased=*/is("unbiased_variance"), true);  // fault: unbiased_variance
    auto unit = centered * torch::rsqrt(variance + 1e-5);
    return (unit * w(name + ".weight") + w(name + ".bias")).to(x.dtype());
  }

  Tensor attention(const Tensor& x, int64_t layer, const Tensor& causal, const Tensor& visible) const {
    const auto p = prefix(layer) + "attn.";
    auto qkv = torch::linear(x, w(p + "c_attn.weight"), w(p + "c_attn.bias")).view({visible.size(0), -1, 3, heads, head_dim}).permute({2, 0, 3, 1, 4}).unbind(0);
    auto y = torch::scaled_dot_product_attention(qkv[0], qkv[1], qkv[2], is("padding_unmasked") ? causal : visible, is("dropout_in_eval") ? 0.1 : 0.0, false, 1 / std::sqrt(double(head_dim)) / (is("layer_scale_dropped") ? 1 : layer + 1));  // fault: padding_unmasked dropout_in_eval layer_scale_dropped
    y = y.transpose(1, 2).reshape({-1, width});
    const auto& weight = w(p + "c_proj.weight");
    return torch::linear(y, is("projection_transposed") && layer == 2 ? weight.t() : weight, w(p + "c_proj.bias"));  // fault: projection_transposed
  }

  Tensor mlp(const Tensor& x, int64_t layer) const {
    const auto p = prefix(layer) + "mlp.";
    auto hidden = torch::gelu(torch::linear(x, w(p + "c_fc.weight"), w(p + "c_fc.bias")), "tanh");
    const auto& bias = w(p + "c_proj.bias");
    return (is("bias_doubled") && layer == 3 ? torch::linear(hidden, w(p + "c_proj.weight"), bias) : torch::linear(hidden, w(p + "c_proj.weight"))) + bias;  // fault: bias_doubled
  }

  Tensor forward(const Tensor& ids, const Tensor& attention_mask) const {
    const auto batch = ids.size(0), length = ids.size(1);
    auto positions = torch::relu(attention_mask.cumsum(1) - 1);
    auto x = w("wte.weight").index_select(0, ids.flatten()) + w("wpe.weight").index_select(0, positions.flatten());
    auto keys = torch::arange(length, ids.options());
    auto queries = keys.unsqueeze(1);
    auto causal = keys <= queries;
    auto visible = (causal & (attention_mask.view({batch, 1, 1, length}) != 0)) | (keys == queries);
    for (int64_t i = 0; i < depth; ++i) {
      x = x + attention(norm(x, prefix(i) + "ln_1"), i, causal, visible);
      x = x + mlp(norm(x, prefix(i) + "ln_2"), i);
    }
    return norm(x, "ln_f").mm(w("wte.weight").t()).view({batch, length, -1});
  }
};

}  // namespace faulty_ports
