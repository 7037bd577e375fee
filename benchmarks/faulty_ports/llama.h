// Llama with fused projections, half-width RoPE tables, fused attention and dense experts.
#pragma once

#include <torch/torch.h>

#include <cmath>
#include <map>
#include <string>
#include <utility>
#include <vector>

namespace faulty_ports {

struct Llama {
  using Tensor = torch::Tensor;

  std::map<std::string, Tensor> weights;
  std::string fault;

  bool is(const char* name) const { return fault == name; }
  const Tensor& w(const std::string& name) const { return weights.at(name); }

  static constexpr int64_t depth = 3, heads = 4, kv_heads = 2, head_dim = 16, experts = 4;

  struct Cache {
    Tensor keys, values;
  };

  Llama(std::map<std::string, Tensor> state, std::string fault) : weights(std::move(state)), fault(std::move(fault)) {
    for (int64_t i = 0; i < depth; ++i) {
      const auto p = prefix(i);
      weights[p + "qkv"] = torch::cat({w(p + "self_attn.q_proj.weight"), w(p + "self_attn.k_proj.weight"), w(p + "self_attn.v_proj.weight")});
      if (i < depth - 1) {
        weights[p + "gate_up"] = torch::cat({w(p + "mlp.gate_proj.weight"), w(p + "mlp.up_proj.weight")});
        continue;
      }
      for (const std::string name : {"gate_proj", "up_proj", "down_proj"}) {
        std::vector<Tensor> parts;
        for (int64_t e = 0; e < experts; ++e) parts.push_back(w(p + "mlp.experts." + std::to_string(e) + "." + name + ".weight").t());
        weights[p + name] = torch::stack(parts);
      }
    }
  }

  static std::string prefix(int64_t layer) { return "layers." + std::to_string(layer) + "."; }

  Tensor norm(const Tensor& x, const std::string& name) const {
    auto wide = x.to(torch::kFloat);
    auto mean_square = (wide * wide).sum(-1, true) / x.size(-1);
    auto rms = torch::sqrt(mean_square + (is("rms_eps") ? 1e-6 : 1e-5));  // fault: rms_eps
    return (wide / rms).to(x.dtype()) * w(name + ".weight");
  }

  Tensor rope(const Tensor& x, const Tensor& cos, const Tensor& sin) const {
    const auto axis = is("rope_pairing") ? -1 : -2;
    const double turn = is("rope_sign") ? -1 : 1;
    auto pair = x.unflatten(-1, is("rope_pairing") ? std::vector<int64_t>{-1, 2} : std::vector<int64_t>{2, -1}).unbind(axis);  // fault: rope_pairing
    return torch::stack({torch::sub(pair[0] * cos, pair[1] * sin, turn), torch::add(pair[1] * cos, pair[0] * sin, turn)}, axis).flatten(-2);  // fault: rope_pairing rope_sign
  }

  Tensor share_heads(const Tensor& x) const {
    const auto groups = heads / kv_heads;
    return is("kv_heads_tiled") ? x.repeat({1, groups, 1, 1}) : x.unsqueeze(2).expand({-1, -1, groups, -1, -1}).flatten(1, 2);  // fault: kv_heads_tiled
  }

  Tensor attention(const Tensor& x, const std::string& p, const Tensor& cos, const Tensor& sin, Cache& cache) const {
    auto qkv = torch::linear(x, w(p + "qkv")).unflatten(-1, {-1, head_dim}).transpose(1, 2).split_with_sizes({heads, kv_heads, kv_heads}, 1);
    auto q = rope(qkv[0], cos, sin);
    auto k = rope(qkv[1], cos, sin);
    cache.keys = cache.keys.defined() ? torch::cat({cache.keys, k}, 2) : k;
    cache.values = cache.values.defined() ? torch::cat({cache.values, qkv[2]}, 2) : qkv[2];
    auto keys = share_heads(cache.keys);
    auto values = share_heads(cache.values);
    auto visible = torch::ones({q.size(2), keys.size(2)}, x.options().dtype(torch::kBool)).tril(keys.size(2) - q.size(2));
    auto out = is("causal_top_left") ? torch::scaled_dot_product_attention(q, keys, values, {}, 0.0, true) : torch::scaled_dot_product_attention(q, keys, values, visible);  // fault: causal_top_left
    return torch::linear(out.transpose(1, 2).flatten(2), w(p + "self_attn.o_proj.weight"));
  }

  Tensor mlp(const Tensor& x, int64_t layer) const {
    const auto p = prefix(layer);
    auto halves = torch::linear(x, w(p + "gate_up")).chunk(2, -1);
    auto hidden = is("gate_up_swapped") && layer == 1 ? torch::silu(halves[1]) * halves[0] : torch::silu(halves[0]) * halves[1];  // fault: gate_up_swapped
    return torch::linear(hidden, w(p + "mlp.down_proj.weight"));
  }

  // Every expert sees every token, and those not chosen get a weight of zero.
  Tensor mixture(const Tensor& x, const std::string& p) const {
    auto tokens = x.flatten(0, 1);
    auto probs = torch::linear(tokens, w(p + "mlp.router.weight")).to(torch::kFloat).softmax(-1);
    auto [top, chosen] = probs.topk(2, -1);
    auto gates = torch::zeros_like(probs).scatter(1, chosen, is("router_not_normalized") ? top : top / top.sum(-1, true));  // fault: router_not_normalized
    auto hidden = torch::silu(tokens.matmul(w(p + "gate_proj"))) * tokens.matmul(w(p + "up_proj"));
    auto outputs = hidden.bmm(w(p + "down_proj"));
    return (outputs * gates.t().unsqueeze(-1).to(x.dtype())).sum(0).view_as(x);
  }

  Tensor step(const Tensor& ids, std::vector<Cache>& caches, const Tensor& start, int64_t past) const {
    auto x = torch::embedding(w("embed_tokens.weight"), ids);
    const auto floats = x.options().dtype(torch::kFloat);
    auto positions = torch::arange(ids.size(1), floats) + start + (is("positions_restart") ? 0 : past);  // fault: positions_restart
    auto rates = torch::pow(10000.0, torch::arange(head_dim / 2, floats) * (-2.0 / head_dim));
    auto angles = is("rope_angles_16_bits") ? positions.to(x.dtype()).unsqueeze(1) * rates.to(x.dtype()) : positions.unsqueeze(1) * rates;  // fault: rope_angles_16_bits
    auto cos = angles.cos().to(x.dtype());
    auto sin = angles.sin().to(x.dtype());
    for (int64_t i = 0; i < depth; ++i) {
      const auto p = prefix(i);
      x = x + attention(norm(x, p + "input_layernorm"), p, cos, sin, caches[i]);
      auto h = norm(x, p + "post_attention_layernorm");
      x = x + (i < depth - 1 ? mlp(h, i) : mixture(h, p));
    }
    return norm(x, "norm").matmul(w("lm_head.weight").t());
  }

  Tensor forward(const Tensor& prompt, const Tensor& continuation, const Tensor& start) const {
    std::vector<Cache> caches(depth);
    auto first = step(prompt, caches, start, 0);
    auto second = step(continuation, caches, start, prompt.size(1));
    return torch::cat({first, second}, 1);
  }
};

}  // namespace faulty_ports
