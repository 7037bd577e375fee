// Lets a type of the user's own cross as another that can, such as an array.
#pragma once

#include <parity/convert.h>

#include <functional>

namespace parity {

// Specialize it with `static T from(U)` for arguments and `static U to(const T&)` for results.
template <class T>
struct Crossing {};

// A tensor or a numpy array of any layout, with its values row by row.
template <PackedElement T>
struct Array {
  std::vector<int64_t> sizes;
  std::vector<T> values;
};

// Throws Inexpressible for another dtype.
Elements array_in(const Value& value, Dtype dtype);
// Throws Fault unless the sizes are those of `count` elements.
Value array_of(const Elements& elements, size_t count);
// The tensor `given` has these elements after the call. Sizes of 1 stay as it had them.
void note_array(const Tensor& given, Elements now);
void after_call(std::function<void()> action);

template <class T>
struct Converter<Array<T>> {
  static Array<T> from(const Value& value) {
    const Elements given = array_in(value, dtype_of<T>());
    Array<T> array{given.sizes, std::vector<T>(given.bytes.size() / sizeof(T))};
    given.bytes.copy(reinterpret_cast<char*>(array.values.data()), given.bytes.size());
    return array;
  }
  static Value to(const Array<T>& array) {
    return array_of({dtype_of<T>(), array.sizes, bytes_of(array.values)}, array.values.size());
  }
};

template <class T, class Other>
T cross_from(const Value& value, T (*from)(Other)) {
  return from(from_value<std::remove_cvref_t<Other>>(value));
}

}  // namespace parity
