#pragma once

#include <torch/torch.h>

namespace num {

namespace nn = torch::nn;
using torch::Tensor;

inline Tensor second_moment(Tensor v, const Tensor& g, double beta) {
  return v.mul_(beta).addcmul_(g, g, 1 - beta);
}

inline float warmup(int step, int offset) { return 2e-5f * std::min(1.f, (step + offset) / 500.f); }

inline float cosine(int step) { return 5e-4f * (1 + std::cos(3.14159265f * step / 1000)); }

struct Mlp : nn::Module {
  explicit Mlp(std::string how) : how(std::move(how)) { to(torch::kBFloat16); }
  std::string how;
  nn::Linear up = register_module("up", nn::Linear(64, 256));
  nn::Linear down = register_module("down", nn::Linear(256, 64));
  Tensor forward(const Tensor& x) {
    const torch::NoGradGuard inference;
    auto h = up(x);
    h = how == "silu" ? torch::silu(h) : 0.5 * h * (1 + torch::erf(h * M_SQRT1_2));
    return x + (how == "no_bias" ? torch::linear(h, down->weight) : down(h));
  }
};

inline std::vector<double> train(const Tensor& x, const Tensor& y, bool zeroes) {
  nn::Linear model(x.size(1), 1);
  torch::optim::SGD optimizer(model->parameters(), 0.05);
  std::vector<double> losses;
  for (int step = 0; step < 10; ++step) {
    if (zeroes) optimizer.zero_grad();
    const auto loss = (model(x.detach()) - y.detach()).square().sum() / y.numel();
    loss.backward();
    optimizer.step();
    losses.push_back(loss.item<double>());
  }
  return losses;
}

inline void doubled(const std::vector<float>& in, std::vector<float>& out, bool is_right) {
  for (size_t index = 0; index < in.size(); ++index) out[index] = is_right ? 2 * in[index] : -1;
}

inline float mean(const Tensor& x) {
  float total = 0;
  for (int64_t index = 0; index < x.numel(); ++index) total += x.data_ptr<float>()[index];
  return total / x.numel();
}

inline double cross_entropy(const Tensor& logits, const Tensor& labels) {
  return (logits.logsumexp(1) - logits.gather(1, labels.unsqueeze(1)).squeeze(1)).mean().item<double>();
}

struct Total {
  int skipped_call;
  int calls = 0;
  Tensor total = torch::zeros(16);
  Tensor add(const Tensor& x) {
    for (int64_t row = ++calls == skipped_call; row < x.size(0); ++row) total = total + x[row];
    return total;
  }
};

struct Encoded {
  Tensor image, mu, log_var;
};

struct Box {
  int width = 1, height = 1;
};

}  // namespace num
