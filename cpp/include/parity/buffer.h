// A tensor, an array or bytes in the place of a pointer, a span or a vector.
#pragma once

#include <parity/value.h>

#include <bit>
#include <concepts>
#include <cstddef>
#include <cstring>

namespace parity {

template <class T>
concept Element = std::is_arithmetic_v<T> || std::same_as<T, std::byte>
#ifndef PARITY_NO_TORCH
                  || std::same_as<T, at::Half> || std::same_as<T, at::BFloat16>
#endif
    ;

template <class T>
constexpr Dtype dtype_of() {
  using enum Dtype;
  if constexpr (std::is_void_v<T>) {
    return Any;
  } else if constexpr (std::same_as<T, bool>) {
    return Bool;
  } else if constexpr (std::same_as<T, char> || std::same_as<T, std::byte>) {
    return Uint8;
  } else if constexpr (std::integral<T> && sizeof(T) <= 8) {
    constexpr Dtype dtypes[2][4] = {{Uint8, Uint16, Uint32, Uint64}, {Int8, Int16, Int32, Int64}};
    return dtypes[std::is_signed_v<T>][std::countr_zero(sizeof(T))];
#ifndef PARITY_NO_TORCH
  } else if constexpr (std::is_class_v<T>) {
    return std::same_as<T, at::Half> ? Float16 : BFloat16;
#endif
  } else {
    return sizeof(T) == 4 ? Float32 : Float64;
  }
}

// A long double has no dtype, and a vector of bool no buffer.
template <class T>
concept PackedElement = Element<T> && sizeof(T) <= 8 && !std::same_as<T, bool>;

bool is_buffer(const Value& value);

// Throws Inexpressible for another dtype, or for elements that do not lie side by side.
Elements buffer_in(const Value& value, Dtype dtype);

struct Lent {
  void* start;
  size_t bytes;
};

// A copy between guard bytes, which lasts for the step. What it then holds is what was written.
Lent lend(const Value& value, Dtype dtype);
// The same for C++ that is not told the length.
void* lend_pointer(const Value& value, Dtype dtype);

// The tensor `given` has these elements after the call.
void note_elements(const Tensor& given, Dtype dtype, size_t count, std::string_view bytes);

// A long sequence of numbers, which crosses in one piece.
Value block_of(Dtype dtype, size_t count, std::string_view bytes);
constexpr size_t kShortestBlock = 1 << 16;

template <class T>
std::string_view bytes_of(const std::vector<T>& items) {
  return {reinterpret_cast<const char*>(items.data()), items.size() * sizeof(T)};
}

}  // namespace parity
