// Notes which tensors the code under test fills from the default generators.
#pragma once

#include <parity/value.h>

namespace parity {

// One may live at a time. parity/judge/draws.py watches Python in the same way.
class Draws {
 public:
  explicit Draws(at::Device device);
  ~Draws();

  // Adds what was drawn since the last time, if anything was.
  void report(Value& observation);

  void enter();
  void leave(const char* name, const at::Tensor& filled);

 private:
  std::vector<at::Tensor> states() const;

  at::Device device_;
  uint64_t callback_;
  int depth_ = 0;
  std::vector<at::Tensor> before_;
  Value layouts_ = Value::list();
};

}  // namespace parity
