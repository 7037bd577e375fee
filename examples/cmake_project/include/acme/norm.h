#pragma once

#include <ATen/core/Tensor.h>

namespace acme {

class Norm {
 public:
  explicit Norm(at::Tensor gain) : gain_(std::move(gain)) {}
  at::Tensor forward(const at::Tensor& x);

 private:
#ifdef ACME_COUNTS_CALLS
  int64_t calls_ = 0;
#endif
  at::Tensor gain_;
};

}  // namespace acme
