// Gemma with heads kept after tokens, einsum attention, scaled queries and an additive mask.
#pragma once

#include <torch/torch.h>

#include <cmath>
#include <map>
#include <string>
#include <utility>
#include <vector>

namespace faulty_ports {

struct Gemma {
  using Tensor = torch::Tensor;

  std::map<std::string, Tensor> weights;
  std::string fault;

  bool is(const char* name) const { return fault == name; }
  const Tensor& w(const std::string& name) const { return weights.at(name); }

  static constexpr int64_t depth = 4, width = 48, heads = 4, head_dim = 16, window = 6;

  Gemma(std::map<std::string, Tensor> state, std::string fault) : weights(std::move(state)), fault(std::move(fault)) {
    for (int64_t i = 0; i < depth; ++i) {
      const auto p = prefix(i);
      weights[p + "kv"] = torch::cat({w(p + "self_attn.k_proj.weight"), w(p + "self_attn.v_proj.weight")}).t().contiguous();
      weights[p + "gate_up"] = torch::cat({w(p + "mlp.gate_proj.weight"), w(p + "mlp.up_proj.weight")}).t().contiguous();
    }
  }

  static std::string prefix(int64_t layer) { return "layers." + std::to_string(layer) + "."; }

  Tensor norm(const Tensor& x, const std::string& name) const {
    const auto type = is("norm_16_bits") ? x.scalar_type() : torch::kFloat;
    auto unit = x.to(type) * (x.to(type).square().mean(-1, true) + 1e-6).rsqrt();  // fault: norm_16_bits
    auto gain = w(name + ".weight").to(type);
    auto out = is("norm_offset_dropped") && name == "layers.3.self_attn.k_norm" ? unit * gain : torch::addcmul(unit, unit, gain);  // fault: norm_offset_dropped
    return out.to(x.dtype());
  }

  static Tensor rope(const Tensor& x, const Tensor& cos, const Tensor& sin) {
    auto low = x.narrow(-1, 0, head_dim / 2);
    auto high = x.narrow(-1, head_dim / 2, head_dim / 2);
    return torch::cat({low * cos - high * sin, low * sin + high * cos}, -1);
  }

  Tensor attention(const Tensor& x, const std::string& p, bool sliding) const {
    const auto floats = x.options().dtype(torch::kFloat);
    auto q = norm(torch::linear(x, w(p + "self_attn.q_proj.weight")).unflatten(-1, {heads, head_dim}), p + "self_attn.q_norm");
    auto kv = x.matmul(w(p + "kv")).chunk(2, -1);
    auto k = norm(kv[0], p + "self_attn.k_norm");
    auto positions = torch::arange(x.size(1), floats);
    auto rates = torch::pow(sliding && !is("local_rope_base") ? 1e4 : 1e6, torch::arange(0, head_dim, 2, floats) / -head_dim);  // fault: local_rope_base
    auto angles = torch::outer(sliding || is("rope_scaling_dropped") ? positions : positions / 8, rates);  // fault: rope_scaling_dropped
    auto cos = angles.cos().to(x.dtype());
    auto sin = angles.sin().to(x.dtype());
    q = rope(q, cos.unsqueeze(1), sin.unsqueeze(1));
    k = rope(k, cos, sin);
    q = q / std::sqrt(double(is("query_scale") ? width / heads : head_dim));  // fault: query_scale
    auto scores = torch::einsum("bqhd,bkd->bhqk", {q, k});
    auto distance = positions.unsqueeze(1) - positions;
    auto hidden = sliding ? (distance < 0) | (is("window_off_by_one") ? distance > window : distance >= window) : distance < 0;  // fault: window_off_by_one
    auto mask = torch::zeros_like(distance).masked_fill(hidden, -INFINITY);
    auto masked = (is("softcap_dropped") ? scores : 20 * torch::tanh(scores * 0.05)) + mask;  // fault: softcap_dropped
    auto out = torch::einsum("bhqk,bkd->bqhd", {masked.softmax(-1).to(x.dtype()), kv[1]});
    return torch::linear(out.flatten(2), w(p + "self_attn.o_proj.weight"));
  }

  Tensor mlp(const Tensor& x, const std::string& p) const {
    auto halves = x.matmul(w(p + "gate_up")).chunk(2, -1);
    auto gate = torch::gelu(halves[0], is("exact_gelu") ? "none" : "tanh");  // fault: exact_gelu
    return torch::linear(halves[1] * gate, w(p + "mlp.down_proj.weight"));
  }

  Tensor forward(const Tensor& ids) const {
    const auto& table = w("embed_tokens.weight");
    const float scale = std::sqrt(float(width));
    auto x = table.index_select(0, ids.flatten()).view({ids.size(0), ids.size(1), width});
    x = x * (is("embedding_scale_rounded") ? float(c10::BFloat16(scale)) : scale);  // fault: embedding_scale_rounded
    for (int64_t i = 0; i < depth; ++i) {
      const auto p = prefix(i);
      auto h = attention(norm(x, p + "input_layernorm"), p, i % 3 != 2);
      x = x + norm(h, p + "post_attention_layernorm");
      h = mlp(norm(x, p + "pre_feedforward_layernorm"), p);
      x = x + norm(h, p + "post_feedforward_layernorm");
    }
    return norm(x, "norm").matmul(table.t()).div_(30).tanh_().mul_(30);
  }
};

}  // namespace faulty_ports
