#pragma once

#include <torch/torch.h>

namespace port {

class EvaluationLoop {
 public:
  explicit EvaluationLoop(std::vector<int64_t> batch_counts);

  double run(int64_t epoch);
  std::vector<std::string> take_events() { return std::exchange(events_, {}); }
  bool is_training() const { return model_->is_training(); }
  int64_t live_outputs() const;

  std::vector<int64_t> sampler_epochs;

 private:
  torch::Tensor step(size_t loader, int64_t batch);

  std::vector<int64_t> batch_counts_;
  torch::nn::Dropout model_{0.5};
  std::vector<std::string> events_;
  std::vector<c10::weak_intrusive_ptr<c10::TensorImpl, c10::UndefinedTensorImpl>> outputs_;
};

}  // namespace port
