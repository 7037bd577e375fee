#pragma once

#include <torch/torch.h>

namespace fn {

using torch::Tensor;

struct Box {
  int width = 1;
  std::optional<std::string> label;
};
struct Scene {
  std::vector<Box> boxes;
  Tensor mask;
};
struct Halves {
  Tensor second, first;
};
class Span {
 public:
  Span(int start, int stop) : start(start), stop(stop) {}
  int start, stop;
};
class Opaque {
  int hidden_ = 0;
};
enum class Colour { kRed, kGreen };

inline int narrow(int8_t value) { return value; }
inline int64_t square(int64_t value) { return static_cast<uint64_t>(value) * value; }
inline uint64_t same_unsigned(uint64_t value) { return value; }
inline float third(float value) { return value / 3; }
inline int64_t scale(int64_t value, int64_t factor = 3) { return value * factor; }
inline int64_t shift(int64_t value, int64_t by, int64_t times) { return value + by * times; }
inline int overloaded(int value) { return value; }
inline int overloaded(int value, int other) { return value + other; }
template <class T>
T twice(T value) { return value + value; }
inline int64_t halve(int64_t value) { return value / 2; }
inline int divide(int value, int by) { return value / by; }
inline Scene widen(Scene scene) {
  for (Box& box : scene.boxes) box.width *= 2;
  return scene;
}
inline Halves halves(const Tensor& x) { return {x.cos(), x.sin()}; }
inline Span span(int length) { return {0, length}; }
inline Colour other(Colour colour) { return colour == Colour::kRed ? Colour::kGreen : Colour::kRed; }
inline std::map<std::pair<std::string, std::string>, int> pairs(const std::vector<std::string>& words) {
  std::map<std::pair<std::string, std::string>, int> counts;
  for (size_t index = 1; index < words.size(); ++index) ++counts[{words[index - 1], words[index]}];
  return counts;
}
using Nest = std::unordered_map<std::string, std::vector<std::variant<std::monostate, bool, int, double, std::string>>>;
inline Nest echo(const Nest& nest) { return nest; }
inline std::tuple<std::vector<int64_t>, torch::Dtype> layout(const Tensor& x) {
  return {x.strides().vec(), x.scalar_type()};
}
inline Tensor by_hand(const Tensor& x) {
  auto doubled = torch::empty(x.sizes());
  for (int64_t index = 0; index < x.numel(); ++index) doubled.data_ptr<float>()[index] = 2 * x.data_ptr<float>()[index];
  return doubled;
}

struct Counter {
  int count = 0;
  c10::weak_intrusive_ptr<c10::TensorImpl, c10::UndefinedTensorImpl> given{Tensor().getIntrusivePtr()}, made = given;
  Counter& add(int amount = 1) {
    count += count == 3 ? 2 * amount : amount;
    return *this;
  }
  int operator()(int times) const { return count * times; }
  Tensor pass(const Tensor& x) {
    const auto result = x + 1;
    given = x.getIntrusivePtr(), made = result.getIntrusivePtr();
    return result;
  }
  int alive() const { return !given.expired() + !made.expired(); }
};

}  // namespace fn
