// Sees the tensors that pass through operators, in code that knows nothing of it.
#pragma once

#include <parity/value.h>

#include <set>

namespace parity {

// While it lives, it copies each distinct tensor that has one of the wanted numbers of elements.
class Recorder {
 public:
  explicit Recorder(const Value& element_counts);
  ~Recorder();
  Recorder(const Recorder&) = delete;

  void note(std::string_view source, const at::Tensor& tensor, const Value& numbers);

  // Each is [the operator that made it, the tensor, that operator's numbers, the call stack].
  Value records = Value::list();
  Value numbers;  // that the running operator was given
  int depth = 0;  // of operators within operators

 private:
  std::set<int64_t> wanted_;
  std::set<std::pair<size_t, std::vector<int64_t>>> seen_;
  uint64_t callback_;
};

}  // namespace parity
