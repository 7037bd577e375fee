// Any tensor or list of numbers, as a sequence of one type.
#pragma once

#include <parity/value.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <complex>
#include <cstring>
#include <map>

namespace parity::replay {

// Wide enough for every integer of 64 bits.
using Number = std::complex<long double>;

inline bool is_number(const Value& value) {
  return value.is(Value::Kind::Bool) || value.is(Value::Kind::Int) || value.is(Value::Kind::Float);
}

inline long double number_in(const Value& value) {
  return value.is(Value::Kind::Float) ? value.real : static_cast<long double>(value.integer);
}

template <class T>
long double load(const char* at) {
  T value;
  std::memcpy(&value, at, sizeof(T));
  return value;
}

inline long double load_bfloat16(const char* at) {
  return std::bit_cast<float>(static_cast<uint32_t>(load<uint16_t>(at)) << 16);
}

inline long double load_float16(const char* at) {
  const auto bits = static_cast<int>(load<uint16_t>(at));
  const int exponent = bits >> 10 & 31, fraction = bits & 1023;
  const double size = exponent == 31 ? (fraction ? NAN : INFINITY)
                      : exponent     ? std::ldexp(1024 + fraction, exponent - 25)
                                     : std::ldexp(fraction, -24);
  return bits >> 15 ? -size : size;
}

// Which bytes of a float8 are not finite.
enum class Specials { AsInIeee, AllOnesIsNan, MinusZeroIsNan };

template <int kFractionBits, int kBias, Specials kSpecials>
long double load_float8(const char* at) {
  const auto bits = static_cast<int>(load<uint8_t>(at)), one = 1 << kFractionBits;
  const int exponent = (bits & 127) >> kFractionBits, fraction = bits % one;
  if (kSpecials == Specials::MinusZeroIsNan && bits == 128) return NAN;
  if (kSpecials == Specials::AllOnesIsNan && (bits & 127) == 127) return NAN;
  double size = std::ldexp(exponent ? one + fraction : fraction, std::max(exponent, 1) - kBias - kFractionBits);
  if (kSpecials == Specials::AsInIeee && exponent == 127 >> kFractionBits) size = fraction ? NAN : INFINITY;
  return bits >> 7 ? -size : size;
}

inline long double load_power_of_two(const char* at) {
  const auto bits = static_cast<int>(load<uint8_t>(at));
  return bits == 255 ? NAN : std::ldexp(1.0, bits - 127);
}

struct Format {
  const char* name;
  size_t bytes;  // of a real number
  long double (*load)(const char*);
  size_t parts = 1;
};

inline const Format& format_of(Dtype dtype) {
  static const std::map<int, Format> formats = {
      {0, {"uint8", 1, load<uint8_t>}},        {1, {"int8", 1, load<int8_t>}},
      {2, {"int16", 2, load<int16_t>}},        {3, {"int32", 4, load<int32_t>}},
      {4, {"int64", 8, load<int64_t>}},        {5, {"float16", 2, load_float16}},
      {6, {"float32", 4, load<float>}},        {7, {"float64", 8, load<double>}},
      {8, {"complex32", 2, load_float16, 2}},  {9, {"complex64", 4, load<float>, 2}},
      {10, {"complex128", 8, load<double>, 2}}, {11, {"bool", 1, load<uint8_t>}},
      {15, {"bfloat16", 2, load_bfloat16}},    {27, {"uint16", 2, load<uint16_t>}},
      {28, {"uint32", 4, load<uint32_t>}},     {29, {"uint64", 8, load<uint64_t>}},
      {23, {"float8_e5m2", 1, load_float8<2, 15, Specials::AsInIeee>}},
      {24, {"float8_e4m3fn", 1, load_float8<3, 7, Specials::AllOnesIsNan>}},
      {25, {"float8_e5m2fnuz", 1, load_float8<2, 16, Specials::MinusZeroIsNan>}},
      {26, {"float8_e4m3fnuz", 1, load_float8<3, 8, Specials::MinusZeroIsNan>}},
      {44, {"float8_e8m0fnu", 1, load_power_of_two}}};
  const auto found = formats.find(static_cast<int>(dtype));
  if (found == formats.end()) throw Fault{text_of("no tensor of c10::ScalarType ", int(dtype), " can be compared")};
  return found->second;
}

inline bool is_floating(Dtype dtype) {
  return dtype == Dtype::Float16 || dtype == Dtype::BFloat16 || dtype == Dtype::Float32 || dtype == Dtype::Float64;
}

// The nearest value of a dtype of 16 or 32 bits. Any other leaves it as it is.
inline long double rounded_to(Dtype dtype, long double value) {
  if (!is_floating(dtype) || dtype == Dtype::Float64 || !value || !std::isfinite(value)) return value;
  const int fraction_bits = dtype == Dtype::Float32 ? 23 : dtype == Dtype::Float16 ? 10 : 7;
  const int top_exponent = dtype == Dtype::Float16 ? 15 : 127;
  const long double step = std::ldexp(1.0L, std::max(std::ilogb(value), 1 - top_exponent) - fraction_bits);
  const long double nearest = std::nearbyint(value / step) * step;
  return nearest && std::ilogb(nearest) > top_exponent ? nearest * INFINITY : nearest;
}

class Numbers {
 public:
  explicit Numbers(Elements elements, Dtype precision = Dtype::Any)
      : elements_(std::move(elements)), format_(&format_of(elements_.dtype)), precision_(precision) {}
  // A single number counts as a list of one.
  explicit Numbers(const Value& list) : list_(is_number(list) ? std::vector{list} : list.items) {}

  size_t size() const {
    return format_ ? elements_.bytes.size() / (format_->bytes * format_->parts) : list_.size();
  }

  Number operator[](size_t index) const {
    if (!format_) return number_in(list_[index]);
    const char* at = elements_.bytes.data() + index * format_->bytes * format_->parts;
    if (format_->parts == 2) return {format_->load(at), format_->load(at + format_->bytes)};
    return precision_ == Dtype::Any ? format_->load(at) : rounded_to(precision_, format_->load(at));
  }

  bool has_the_bytes_of(const Numbers& other) const {
    return format_ && format_ == other.format_ && elements_.bytes == other.elements_.bytes;
  }

 private:
  Elements elements_{};
  const Format* format_ = nullptr;
  Dtype precision_ = Dtype::Any;  // to which each element is rounded
  std::vector<Value> list_;
};

// NaN equals NaN, and an infinity itself. Either is infinitely far from anything else.
inline long double error_between(Number python, Number cpp) {
  const auto is_nan = [](Number value) { return value != value; };
  if (python == cpp || (is_nan(python) && is_nan(cpp))) return 0;
  const long double error = std::abs(cpp - python);
  return std::isfinite(error) ? error : INFINITY;
}

}  // namespace parity::replay
