#pragma once

#include <torch/torch.h>

namespace loop {

namespace nn = torch::nn;

struct Trainer {
  explicit Trainer(std::string fault) : fault(fault) {
    std::vector<torch::Tensor> weights, biases;
    for (const auto& parameter : model->parameters()) (parameter.dim() > 1 ? weights : biases).push_back(parameter);
    const auto decay = [](double value) { return std::make_unique<torch::optim::AdamWOptions>(torch::optim::AdamWOptions().weight_decay(value)); };
    std::vector<torch::optim::OptimizerParamGroup> groups{{weights, decay(0.01)}, {biases, decay(fault == "decay" ? 0.01 : 0)}};
    optimizer = std::make_unique<torch::optim::AdamW>(groups);
  }

  double step(const torch::Tensor& x, const torch::Tensor& y) {
    for (auto& group : optimizer->param_groups()) group.options().set_lr(0.01 * (60 - count - (fault == "schedule")) / 60);
    if (fault != "zero_grad") optimizer->zero_grad();
    const auto miss = model->forward(x) - y;
    const auto loss = (miss * miss).sum() / miss.numel();
    loss.backward();
    if (fault != "clipping") nn::utils::clip_grad_norm_(model->parameters(), 0.25);
    optimizer->step();
    ++count;
    return loss.item<double>();
  }

  std::string fault;
  int count = 0;
  nn::Sequential model{nn::Linear(6, 16), nn::Tanh(), nn::Linear(16, 2)};
  std::unique_ptr<torch::optim::AdamW> optimizer;
};

}  // namespace loop
