#include "loop.h"

namespace port {

EvaluationLoop::EvaluationLoop(std::vector<int64_t> batch_counts)
    : sampler_epochs(batch_counts.size(), -1), batch_counts_(std::move(batch_counts)) {}

torch::Tensor EvaluationLoop::step(size_t loader, int64_t batch) {
  const std::string place = c10::str(loader, ":", batch);
  events_.push_back("batch_start " + place + (is_training() ? " train" : " eval"));
  auto output = model_(torch::full({4}, 1.0 + batch + sampler_epochs[loader])) * 2;
  outputs_.emplace_back(output.getIntrusivePtr());
  events_.push_back("batch_end " + place);
  return output;
}

double EvaluationLoop::run(int64_t epoch) {
  const bool was_training = is_training();
  model_->eval();
  events_.push_back("start");
  double total = 0;
  for (size_t loader = 0; loader < batch_counts_.size(); ++loader) {
    sampler_epochs[loader] = epoch;
    for (int64_t batch = 0; batch < batch_counts_[loader]; ++batch) {
      total += step(loader, batch).sum().item<double>();
    }
  }
  events_.push_back("end");
  model_->train(was_training);
  return total;
}

int64_t EvaluationLoop::live_outputs() const {
  return std::ranges::count_if(outputs_, [](const auto& output) { return !output.expired(); });
}

}  // namespace port
