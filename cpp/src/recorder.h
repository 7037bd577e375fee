// Sees the tensors that pass through operators, in code that knows nothing of it.
#pragma once

#include "../core/recording.h"

namespace parity {

class Recorder : public Recording {
 public:
  explicit Recorder(const Value& element_counts);
  ~Recorder();

  Value numbers;  // that the running operator was given
  int depth = 0;  // of operators within operators

 private:
  uint64_t callback_;
};

}  // namespace parity
