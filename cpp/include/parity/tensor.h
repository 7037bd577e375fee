// All that the core knows of a tensor. src/tensor.cpp does it with libtorch, and plain/ without.
#pragma once

#include <concepts>
#include <cstdint>
#include <memory>
#include <string_view>
#include <vector>

#ifndef PARITY_NO_TORCH
#include <ATen/core/Tensor.h>
#endif

struct AtenTensorOpaque;

namespace parity {

#ifdef PARITY_NO_TORCH
using Tensor = std::shared_ptr<struct PlainTensor>;
#else
using Tensor = at::Tensor;
#endif

// torch::stable::Tensor, known by its shape so that the user's code chooses its header's version.
template <class T>
concept StableTensor = requires(const T& tensor) {
  { tensor.get() } -> std::same_as<AtenTensorOpaque*>;
  tensor.scalar_type();
};

// c10::ScalarType's numbers, as in parity/core/values/snapshot.py.
enum class Dtype : int {
  Uint8, Int8, Int16, Int32, Int64, Float16, Float32, Float64,
  Bool = 11, BFloat16 = 15, Float8E5M2 = 23, Float8E4M3, Float8E5M2Fnuz, Float8E4M3Fnuz,
  Uint16 = 27, Uint32, Uint64, Float8E8M0 = 44, Any = -1
};

// A tensor's elements row by row, on the CPU.
struct Elements {
  Dtype dtype;
  std::vector<int64_t> sizes;
  std::string_view bytes;
  Tensor owner = {};  // of the bytes
  bool is_sparse = false;
  int64_t place = 1;  // for the CPU, or else minus the index of the tensor's device
};

Elements elements_of(const Tensor& tensor);
// A copy of them, on the device of `like` if that is defined.
Tensor tensor_of(const Elements& elements, const Tensor& like = {});
bool is_defined(const Tensor& tensor);
bool is_contiguous(const Tensor& tensor);
const void* identity_of(const Tensor& tensor);
char* address_of(const Tensor& tensor);
size_t bytes_in(const Tensor& tensor);

}  // namespace parity
