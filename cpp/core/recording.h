// Keeps the values that C++ shows in a step, for parity/ports/locate/stream.py.
#pragma once

#include <parity/value.h>

#include <mutex>
#include <set>

namespace parity {

// While it lives, it copies each distinct tensor that has one of the wanted numbers of elements.
class Recording {
 public:
  explicit Recording(const Value& element_counts);
  ~Recording();
  Recording(const Recording&) = delete;

  bool wants(int64_t count) const { return wanted_.contains(count); }
  bool wants_piece(int64_t count) const;
  void note(std::string_view source, const Elements& elements, const Value& numbers);

  // Each record is [the operator that made it, the tensor, that operator's numbers, the call
  // stack]. In a traced build, one follows for each place that has stored numbers.
  Value finish();

 private:
  void add(std::string_view source, const Elements& elements, const Value& numbers, Value stack);

  Value records_ = Value::list();
  size_t count_ = 0;
  std::set<int64_t> wanted_;
  std::set<std::pair<size_t, std::vector<int64_t>>> seen_;
};

extern Recording* recording;
extern std::mutex recording_lock;  // a tap may come from any thread

}  // namespace parity
