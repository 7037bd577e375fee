#pragma once

#include <torch/torch.h>

namespace port {

namespace nn = torch::nn;
using torch::Tensor;

constexpr int64_t kWidth = 768, kHeads = 12, kBlocks = 6, kPositions = 1024, kVocabulary = 50257;

struct AttentionImpl : nn::Module {
  nn::Linear c_attn = register_module("c_attn", nn::Linear(kWidth, 3 * kWidth));
  nn::Linear c_proj = register_module("c_proj", nn::Linear(kWidth, kWidth));

  Tensor forward(const Tensor& x) {
    const auto qkv = c_attn(x).unflatten(2, {3, kHeads, -1}).permute({2, 0, 3, 1, 4});
    const auto mixed = torch::scaled_dot_product_attention(qkv[0], qkv[1], qkv[2], {}, 0, true);
    return c_proj(mixed.transpose(1, 2).flatten(2));
  }
};
TORCH_MODULE(Attention);

struct MlpImpl : nn::Module {
  nn::Linear c_fc = register_module("c_fc", nn::Linear(kWidth, 4 * kWidth));
  nn::Linear c_proj = register_module("c_proj", nn::Linear(4 * kWidth, kWidth));

  Tensor forward(const Tensor& x) { return c_proj(torch::gelu(c_fc(x), "tanh")); }
};
TORCH_MODULE(Mlp);

inline nn::LayerNorm norm() { return nn::LayerNorm(nn::LayerNormOptions({kWidth})); }

struct BlockImpl : nn::Module {
  nn::LayerNorm ln_1 = register_module("ln_1", norm());
  Attention attn = register_module("attn", Attention());
  nn::LayerNorm ln_2 = register_module("ln_2", norm());
  Mlp mlp = register_module("mlp", Mlp());

  Tensor forward(Tensor x) {
    x = x + attn(ln_1(x));
    return x + mlp(ln_2(x));
  }
};
TORCH_MODULE(Block);

struct TransformerImpl : nn::Module {
  nn::Embedding wte = register_module("wte", nn::Embedding(kVocabulary, kWidth));
  nn::Embedding wpe = register_module("wpe", nn::Embedding(kPositions, kWidth));
  nn::Sequential h = register_module("h", nn::Sequential());
  nn::LayerNorm ln_f = register_module("ln_f", norm());

  TransformerImpl() {
    for (int64_t block = 0; block < kBlocks; ++block) h->push_back(Block());
  }

  Tensor forward(const Tensor& ids) {
    return ln_f(h->forward(wte(ids) + wpe(torch::arange(ids.size(1), ids.options()))));
  }
};
TORCH_MODULE(Transformer);

struct Gpt2Impl : nn::Module {
  Transformer transformer = register_module("transformer", Transformer());

  // The head is tied to the embedding.
  Tensor forward(const Tensor& ids) {
    return torch::linear(transformer(ids), transformer->wte->weight);
  }
};
TORCH_MODULE(Gpt2);

}  // namespace port
