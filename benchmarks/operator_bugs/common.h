// What the operators share: argument checks, dtype dispatch and registration.
//
// Each NAME_meta checks the arguments and allocates the result, so it serves as the Meta kernel
// and as the first step of the CPU kernel.
#pragma once

#include <ATen/OpMathType.h>
#include <ATen/core/Tensor.h>
#include <c10/core/GradMode.h>
#include <torch/csrc/autograd/autograd_not_implemented_fallback.h>
#include <torch/library.h>

#include <algorithm>
#include <cmath>
#include <string>
#include <tuple>
#include <vector>

namespace operator_bugs {

using at::Tensor;
using Pair = std::tuple<Tensor, Tensor>;

template <class F>
void with_float(const Tensor& x, F kernel) {
  if (x.scalar_type() == at::kFloat) return kernel.template operator()<float>();
  TORCH_CHECK(x.scalar_type() == at::kDouble, "unsupported dtype ", x.scalar_type());
  kernel.template operator()<double>();
}

template <class F>
void with_float_or_half(const Tensor& x, F kernel) {
  if (x.scalar_type() == at::kHalf) return kernel.template operator()<at::Half>();
  if (x.scalar_type() == at::kBFloat16) return kernel.template operator()<at::BFloat16>();
  with_float(x, kernel);
}

// Reads a tensor in row-major order, and keeps alive the copy that this may take.
template <class T>
struct Dense {
  explicit Dense(const Tensor& t) : tensor(t.contiguous()), data(tensor.const_data_ptr<T>()) {}
  T operator[](int64_t i) const { return data[i]; }
  Tensor tensor;
  const T* data;
};

inline Tensor dense_like(const Tensor& x) { return x.new_empty_symint(x.sym_sizes()); }

inline int64_t row_count(const Tensor& x) { return x.numel() ? x.numel() / x.size(-1) : 0; }

inline void check_rank(const Tensor& x, int64_t rank) {
  TORCH_CHECK(x.dim() == rank, "expected ", rank, " dimensions, got ", x.dim());
}

inline void check(const Tensor& x, at::ScalarType dtype, c10::SymIntArrayRef shape) {
  TORCH_CHECK(x.scalar_type() == dtype, "expected ", dtype, ", got ", x.scalar_type());
  TORCH_CHECK(x.sym_sizes() == shape, "expected shape ", shape, ", got ", x.sym_sizes());
}

inline void check_indices(const Tensor& indices, int64_t bound) {
  Dense<int64_t> index(indices);
  for (int64_t i = 0; i < indices.numel(); ++i)
    TORCH_CHECK(0 <= index[i] && index[i] < bound, "index ", index[i], " is out of range");
}

inline void check_finite(const Tensor& x) {
  with_float(x, [&]<class T>() {
    Dense<T> value(x);
    for (int64_t i = 0; i < x.numel(); ++i)
      TORCH_CHECK(std::isfinite(value[i]), "expected finite values");
  });
}

// Refuses what a write through a raw pointer would get wrong, and tells autograd of the write.
inline void begin_write(const Tensor& target, std::initializer_list<Tensor> others) {
  TORCH_CHECK(target.is_contiguous(), "a tensor that is written must be contiguous");
  bool tracked = target.requires_grad();
  for (const Tensor& other : others) {
    TORCH_CHECK(!target.is_alias_of(other), "a tensor that is written must not share storage");
    tracked |= other.requires_grad();
  }
  TORCH_CHECK(!(tracked && c10::GradMode::is_enabled()), "this operator has no derivative");
  target.unsafeGetTensorImpl()->bump_version();
}

// The autograd kernel of every differentiable NAME. Its tensors come before its other arguments,
// and NAME_backward(grad, *arguments) returns the gradients of its floating-point tensors.
void differentiate(const c10::OperatorHandle& op, torch::jit::Stack* stack);

// Meta kernels of backwards, by the number of gradients. Rest is the remaining arguments.
template <class... Rest>
struct GradientMeta {
  static Tensor one(const Tensor&, const Tensor& x, Rest...) { return dense_like(x); }
  static Pair two(const Tensor&, const Tensor& x, const Tensor& y, Rest...) {
    return {dense_like(x), dense_like(y)};
  }
};

enum class Derivative { Refused, Provided, InPlace };

template <class Cpu, class Meta>
void define(torch::Library& m, const std::string& schema, Cpu* cpu, Meta* meta,
            Derivative derivative = Derivative::Refused) {
  using c10::DispatchKey;
  const std::string name = schema.substr(0, schema.find('('));
  m.def(schema.c_str());
  m.impl(name.c_str(), torch::dispatch(DispatchKey::CPU, cpu));
  m.impl(name.c_str(), torch::dispatch(DispatchKey::Meta, meta));
  if (derivative == Derivative::InPlace) return;
  auto autograd = derivative == Derivative::Provided
                      ? torch::CppFunction::makeFromBoxedFunction<&differentiate>()
                      : torch::autograd::autogradNotImplementedFallback();
  m.impl(name.c_str(), torch::dispatch(DispatchKey::Autograd, std::move(autograd)));
}

}  // namespace operator_bugs
