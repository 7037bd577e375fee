// Whisper's encoder with the STFT and attention written out, and with fused QKV.
#pragma once

#include <torch/torch.h>

#include <cmath>
#include <map>
#include <string>
#include <utility>
#include <vector>

namespace faulty_ports {

struct Whisper {
  using Tensor = torch::Tensor;

  std::map<std::string, Tensor> weights;
  std::string fault;

  bool is(const char* name) const { return fault == name; }
  const Tensor& w(const std::string& name) const { return weights.at(name); }

  static constexpr int64_t depth = 3, width = 40, heads = 4, head_dim = width / heads, n_fft = 64, hop = 16;

  Whisper(std::map<std::string, Tensor> state, std::string fault) : weights(std::move(state)), fault(std::move(fault)) {
    for (int64_t i = 0; i < depth; ++i) {
      const auto p = prefix(i) + "attn.";
      weights[p + "qkv.weight"] = torch::cat({w(p + "query.weight"), w(p + "key.weight"), w(p + "value.weight")});
      weights[p + "qkv.bias"] = torch::cat({w(p + "query.bias"), torch::zeros_like(w(p + "query.bias")), w(p + "value.bias")});
    }
  }

  static std::string prefix(int64_t layer) { return "blocks." + std::to_string(layer) + "."; }

  Tensor linear(const Tensor& x, const std::string& name) const {
    return torch::linear(x, w(name + ".weight"), w(name + ".bias"));
  }

  Tensor norm(const Tensor& x, const std::string& name) const {
    return torch::layer_norm(x, {width}, w(name + ".weight"), w(name + ".bias"));
  }

  // Returns (batch, frames, mels).
  Tensor log_mel(const Tensor& audio) const {
    auto samples = audio.to(torch::kFloat);
    auto window = 0.5 - 0.5 * torch::cos(torch::arange(n_fft, samples.options()) * (2 * M_PI / (is("symmetric_window") ? n_fft - 1 : n_fft)));  // fault: symmetric_window
    auto padded = torch::pad(samples, {n_fft / 2, n_fft / 2}, is("zero_padding") ? "constant" : "reflect");  // fault: zero_padding
    auto frames = padded.unfold(1, n_fft, hop).slice(1, 0, -1) * window;
    auto power = torch::view_as_real(torch::fft::rfft(frames)).square().sum(-1);
    auto mel = power.matmul(w("log_mel.filters").to(torch::kFloat).t()).clamp_min(1e-10);
    auto level = is("natural_log") ? mel.log() : mel.log10();  // fault: natural_log
    level = level.clamp_min((is("peak_over_batch") ? level.max() : level.flatten(1).amax(1).view({-1, 1, 1})) - 8);  // fault: peak_over_batch
    return (level * 0.25 + 1).to(audio.dtype());
  }

  Tensor sinusoids(const Tensor& x) const {
    const auto floats = x.options().dtype(torch::kFloat);
    auto angles = torch::outer(torch::arange(x.size(1), floats), torch::logspace(0, -4, width / 2, 10.0, floats));
    auto table = torch::stack({angles.sin(), angles.cos()}, is("sinusoids_interleaved") ? 2 : 1).flatten(1);  // fault: sinusoids_interleaved
    return table.to(x.dtype());
  }

  Tensor attention(const Tensor& x, int64_t layer) const {
    const auto p = prefix(layer) + "attn.";
    const double scale = std::pow(double(head_dim), -0.25);
    auto qkv = linear(x, p + "qkv").unflatten(-1, {3, heads, head_dim}).permute({2, 0, 3, 1, 4}).flatten(1, 2).unbind(0);
    auto scores = torch::bmm(qkv[0] * scale, qkv[1].transpose(1, 2) * scale).to(torch::kFloat);
    auto probs = scores.softmax(is("softmax_dim") && layer == 2 ? 1 : 2);  // fault: softmax_dim
    auto y = torch::bmm(probs.to(x.dtype()), qkv[2]).unflatten(0, {-1, heads});
    return linear(y.transpose(1, 2).flatten(2), p + "out");
  }

  Tensor forward(const Tensor& audio) const {
    auto x = log_mel(audio).transpose(1, 2);
    x = torch::gelu(torch::conv1d(x, w("conv1.weight"), w("conv1.bias"), 1, 1));
    x = torch::gelu(torch::conv1d(x, w("conv2.weight"), w("conv2.bias"), 2, 1)).transpose(1, 2);
    x = x + sinusoids(x);
    for (int64_t i = 0; i < depth; ++i) {
      const auto p = prefix(i);
      x = x + attention(norm(x, p + "attn_ln"), i);
      auto hidden = torch::gelu(linear(norm(x, p + "mlp_ln"), p + "mlp.0"));
      x = x + linear(hidden, p + "mlp.2");
    }
    return norm(x, "ln_post");
  }
};

}  // namespace faulty_ports
