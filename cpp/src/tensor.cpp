#include <ATen/ops/empty.h>
#include <ATen/record_function.h>
#include <parity/value.h>

namespace parity {

Elements elements_of(const Tensor& tensor) {
  if (tensor.is_nested() || tensor.is_quantized() || tensor.is_meta()) {
    throw Fault{"a nested, quantized or meta tensor cannot cross to Python"};
  }
  const at::DisableRecordFunctionGuard unseen;
  at::Tensor dense = tensor.detach();
  if (dense.layout() != at::kStrided) dense = dense.to_dense();
  if (dense._is_zerotensor()) dense = dense.clone();
  dense = dense.cpu().resolve_conj().resolve_neg().contiguous();
  const auto* start = static_cast<const char*>(dense.nbytes() ? dense.const_data_ptr() : "");
  return {static_cast<Dtype>(dense.scalar_type()),
          dense.sizes().vec(),
          {start, dense.nbytes()},
          dense,
          tensor.layout() != at::kStrided,
          tensor.is_cpu() ? 1 : -tensor.device().index()};
}

Tensor tensor_of(const Elements& elements, const Tensor& like) {
  const at::DisableRecordFunctionGuard unseen;
  const Tensor tensor = at::empty(elements.sizes, static_cast<at::ScalarType>(elements.dtype));
  elements.bytes.copy(address_of(tensor), tensor.nbytes());
  return like.defined() ? tensor.to(like.device()) : tensor;
}

bool is_defined(const Tensor& tensor) { return tensor.defined(); }

bool is_contiguous(const Tensor& tensor) { return tensor.is_contiguous(); }

const void* identity_of(const Tensor& tensor) { return tensor.unsafeGetTensorImpl(); }

char* address_of(const Tensor& tensor) { return static_cast<char*>(tensor.mutable_data_ptr()); }

size_t bytes_in(const Tensor& tensor) { return tensor.numel() * tensor.element_size(); }

}  // namespace parity
