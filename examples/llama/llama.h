// Llama as a plain struct, with one product for Q, K and V, and a cache of keys and values.
#pragma once

#include <torch/torch.h>

namespace port {

using torch::Tensor;

class Llama {
 public:
  explicit Llama(std::map<std::string, Tensor> weights) {
    embedding_ = weights.at("model.embed_tokens.weight");
    norm_ = weights.at("model.norm.weight");
    head_ = weights.at("lm_head.weight");
    const auto key = [&](const std::string& name) {
      return "model.layers." + std::to_string(layers_.size()) + "." + name + ".weight";
    };
    const auto of = [&](const std::string& name) { return weights.at(key(name)); };
    while (weights.contains(key("input_layernorm"))) {
      layers_.push_back({
          .attention_norm = of("input_layernorm"),
          .qkv = torch::cat({of("self_attn.q_proj"), of("self_attn.k_proj"), of("self_attn.v_proj")}),
          .out = of("self_attn.o_proj"),
          .mlp_norm = of("post_attention_layernorm"),
          .gate_up = torch::cat({of("mlp.gate_proj"), of("mlp.up_proj")}),
          .down = of("mlp.down_proj"),
      });
    }
  }

  // The logits of these tokens, which follow those of the earlier calls.
  Tensor forward(const Tensor& ids) {
    const auto floats = ids.options().dtype(torch::kFloat);
    const Tensor positions = torch::arange(length_, length_ + ids.size(1), floats);
    const Tensor frequencies = torch::pow(10000.0, torch::arange(0, kHead, 2, floats) / -kHead);
    const Tensor angles = torch::outer(positions, frequencies);
    Tensor x = torch::embedding(embedding_, ids);
    for (Layer& layer : layers_) {
      x = x + attend(layer, normed(x, layer.attention_norm), angles);
      const auto halves = torch::linear(normed(x, layer.mlp_norm), layer.gate_up).chunk(2, -1);
      x = x + torch::linear(torch::silu(halves[0]) * halves[1], layer.down);
    }
    length_ += ids.size(1);
    return torch::linear(normed(x, norm_), head_);
  }

 private:
  static constexpr int64_t kHead = 16, kGroup = 2;  // two query heads share a key and a value

  struct Layer {
    Tensor attention_norm, qkv, out, mlp_norm, gate_up, down, keys, values;
  };

  static Tensor normed(const Tensor& x, const Tensor& gain) {
    const Tensor wide = x.to(torch::kFloat);
    const Tensor variance = wide.square().mean(-1, true);
    return (wide * torch::rsqrt(variance + 1e-6) * gain).to(x.dtype());
  }

  static Tensor rotated(const Tensor& x, const Tensor& angles) {
    const auto halves = x.to(torch::kFloat).chunk(2, -1);
    const Tensor cos = angles.cos(), sin = angles.sin();
    const Tensor first = halves[0] * cos - halves[1] * sin;
    return torch::cat({first, halves[1] * cos + halves[0] * sin}, -1).to(x.dtype());
  }

  Tensor attend(Layer& layer, const Tensor& x, const Tensor& angles) const {
    const Tensor heads = torch::linear(x, layer.qkv).unflatten(-1, {-1, kHead}).transpose(1, 2);
    const int64_t shared = heads.size(1) / (kGroup + 2);
    const auto qkv = heads.split_with_sizes({kGroup * shared, shared, shared}, 1);
    const Tensor query = rotated(qkv[0], angles), key = rotated(qkv[1], angles);
    layer.keys = length_ ? torch::cat({layer.keys, key}, 2) : key;
    layer.values = length_ ? torch::cat({layer.values, qkv[2]}, 2) : qkv[2];

    const Tensor keys = layer.keys.repeat_interleave(kGroup, 1);
    const Tensor values = layer.values.repeat_interleave(kGroup, 1);
    const Tensor scores = query.matmul(keys.mT()).to(torch::kFloat) / std::sqrt(kHead);
    const Tensor future = torch::full_like(scores, -INFINITY).triu(length_ + 1);
    const Tensor mixed = (scores + future).softmax(-1).to(x.dtype()).matmul(values);
    return torch::linear(mixed.transpose(1, 2).flatten(2), layer.out);
  }

  Tensor embedding_, norm_, head_;
  std::vector<Layer> layers_;
  int64_t length_ = 0;
};

}  // namespace port
