#pragma once

#include <torch/torch.h>

namespace port {

constexpr int64_t kSamplesPerSecond = 16000;
constexpr double kSecondsPerAudioToken = 0.08;

struct Lengths {
  int64_t input;
  int64_t output;
};

struct Resolver {
  std::string input;  // "audio" or "text"
  std::string output;
  double ratio;
  std::optional<double> audio_share;  // with it, a bucket is a budget of tokens
};

using Bucket = std::variant<double, std::pair<double, double>>;

inline int64_t length_of(const std::string& side, double amount) {
  return static_cast<int64_t>(side == "audio" ? amount * kSamplesPerSecond : amount);
}

inline Lengths resolve(const Resolver& resolver, const Bucket& bucket) {
  if (const auto* pair = std::get_if<1>(&bucket)) {
    return {length_of(resolver.input, pair->first), length_of(resolver.output, pair->second)};
  }
  const double amount = std::get<double>(bucket);
  if (resolver.audio_share) {
    const auto audio = std::max<int64_t>(1, amount * *resolver.audio_share);
    const auto text = std::max<int64_t>(2, amount - audio);
    return {std::llround(audio * kSecondsPerAudioToken * kSamplesPerSecond), text};
  }
  return {length_of(resolver.input, amount),
          length_of(resolver.output, std::ceil(resolver.ratio * amount))};
}

struct SpeechModelImpl : torch::nn::Module {
  torch::nn::Conv1d frames = register_module(
      "frames", torch::nn::Conv1d(torch::nn::Conv1dOptions(1, 8, 1280).stride(1280)));
  torch::nn::Embedding words = register_module("words", torch::nn::Embedding(16, 8));
  torch::nn::Linear scores = register_module("scores", torch::nn::Linear(8, 16));

  torch::Tensor forward(const torch::Tensor& audio, const torch::Tensor& tokens) {
    const auto heard = frames(audio.unsqueeze(1)).mean(2);
    return scores(words(tokens) + heard.unsqueeze(1));
  }
};
TORCH_MODULE(SpeechModel);

}  // namespace port
