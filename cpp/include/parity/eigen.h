// Eigen's matrices, arrays and tensors. They are known by their members, so Eigen is not included.
#pragma once

#include <parity/crossing.h>

#include <array>

namespace parity {

template <class T>
concept EigenMatrix = PackedElement<typename T::Scalar> && requires(const T& matrix) {
  T::RowsAtCompileTime;
  typename T::PlainObject;
  matrix.eval().data();
};

// A Ref or a Map, whose elements lie in memory that it does not own.
template <class T>
concept EigenView = EigenMatrix<T> && !std::same_as<T, typename T::PlainObject> &&
                    (std::constructible_from<T, typename T::Scalar*, ptrdiff_t, ptrdiff_t> ||
                     std::constructible_from<T, typename T::PlainObject&>);

template <class T>
concept EigenTensor = PackedElement<typename T::Scalar> && requires(T& tensor) {
  T::NumIndices;
  T::Layout;
  tensor.resize(tensor.dimensions());
};

// A vector stands for one dimension or for a matrix with one row or column, and so does a matrix.
template <class Matrix>
Matrix matrix_from(const Array<typename Matrix::Scalar>& array) {
  std::vector<int64_t> sizes = array.sizes;
  if (sizes.size() == 1) sizes.insert(Matrix::RowsAtCompileTime == 1 ? sizes.begin() : sizes.end(), 1);
  if (sizes.size() != 2) {
    throw Inexpressible{text_of("C++ takes a matrix, not ", sizes.size(), " dimensions")};
  }
  const auto fits = [](int64_t size, int fixed, int most) {
    return (fixed < 0 || size == fixed) && (most < 0 || size <= most);
  };
  if (!fits(sizes[0], Matrix::RowsAtCompileTime, Matrix::MaxRowsAtCompileTime) ||
      !fits(sizes[1], Matrix::ColsAtCompileTime, Matrix::MaxColsAtCompileTime)) {
    throw Inexpressible{text_of("C++'s matrix cannot be ", sizes[0], " by ", sizes[1])};
  }
  Matrix matrix;
  matrix.resize(sizes[0], sizes[1]);
  for (int64_t at = 0; at < std::ssize(array.values); ++at) {
    matrix(at / sizes[1], at % sizes[1]) = array.values[at];
  }
  return matrix;
}

template <class Expression>
Array<typename Expression::Scalar> array_of_matrix(const Expression& expression) {
  const auto& matrix = expression.eval();
  Array<typename Expression::Scalar> array{{matrix.rows(), matrix.cols()}, {}};
  if (Expression::IsVectorAtCompileTime) array.sizes = {matrix.size()};
  for (int64_t at = 0; at < matrix.size(); ++at) {
    array.values.push_back(matrix(at / matrix.cols(), at % matrix.cols()));
  }
  return array;
}

template <EigenMatrix T>
struct Converter<T> {
  using Plain = typename T::PlainObject;
  static constexpr bool is_writable =
      EigenView<T> && requires(T& view) { *view.data() = typename T::Scalar(); };

  static T from(const Value& value) {
    Plain matrix = matrix_from<Plain>(from_value<Array<typename T::Scalar>>(value));
    if constexpr (std::same_as<T, Plain>) {
      return matrix;
    } else if constexpr (EigenView<T>) {
      const auto held = std::make_shared<Plain>(std::move(matrix));
      hold_for_step(held);
      if constexpr (is_writable) {
        after_call([held, given = value.tensor] {
          note_array(given, elements_of(to_value(*held).tensor));
        });
      }
      if constexpr (std::constructible_from<T, Plain&>) {
        return T(*held);
      } else {
        return T(held->data(), held->rows(), held->cols());
      }
    } else {
      no_converter(typeid(T));
    }
  }
  static Value to(const T& matrix) { return to_value(array_of_matrix(matrix)); }
};

template <EigenTensor T>
struct Converter<T> {
  static T from(const Value& value) {
    const auto array = from_value<Array<typename T::Scalar>>(value);
    std::array<typename T::Index, T::NumIndices> sizes;
    if (array.sizes.size() != sizes.size()) {
      throw Inexpressible{text_of("C++ takes ", sizes.size(), " dimensions, not ", array.sizes.size())};
    }
    std::copy(array.sizes.begin(), array.sizes.end(), sizes.begin());
    T tensor;
    tensor.resize(sizes);
    for (size_t at = 0; at < array.values.size(); ++at) {
      tensor.data()[place_of(at, array.sizes)] = array.values[at];
    }
    return tensor;
  }

  static Value to(const T& tensor) {
    Array<typename T::Scalar> array;
    for (int dim = 0; dim < T::NumIndices; ++dim) array.sizes.push_back(tensor.dimension(dim));
    for (int64_t at = 0; at < tensor.size(); ++at) {
      array.values.push_back(tensor.data()[place_of(at, array.sizes)]);
    }
    return to_value(array);
  }

 private:
  // Where the tensor keeps the element that is number `at` row by row.
  static size_t place_of(size_t at, const std::vector<int64_t>& sizes) {
    constexpr int kRowMajor = 1;
    if (static_cast<int>(T::Layout) == kRowMajor) return at;
    size_t place = 0;
    for (size_t dim = sizes.size(); dim--; at /= sizes[dim]) place = place * sizes[dim] + at % sizes[dim];
    return place;
  }
};

}  // namespace parity
