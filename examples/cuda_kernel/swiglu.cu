#include <ATen/Dispatch.h>
#include <ATen/TensorOperators.h>
#include <ATen/ops/empty_like.h>
#include <c10/cuda/CUDAGuard.h>
#include <c10/cuda/CUDAStream.h>

#include "swiglu.h"

namespace port {

template <class T>
__global__ void swiglu_kernel(const T* gate, const T* value, T* out, int64_t count) {
  const int64_t index = blockIdx.x * int64_t{blockDim.x} + threadIdx.x;
  if (index >= count) return;
  const float x = gate[index];
  out[index] = x / (1 + expf(-x)) * static_cast<float>(value[index]);
}

at::Tensor swiglu(const at::Tensor& gate, const at::Tensor& value) {
  TORCH_CHECK(gate.sizes() == value.sizes(), "gate and value must have one shape");
  if (!gate.is_cuda()) return gate * gate.sigmoid() * value;

  const c10::cuda::CUDAGuard on_device(gate.device());
  const at::Tensor dense_gate = gate.contiguous(), dense_value = value.contiguous();
  at::Tensor out = at::empty_like(dense_gate);
  const int64_t count = out.numel(), threads = 256, blocks = (count + threads - 1) / threads;
  if (!count) return out;  // a launch of no blocks is an error
  AT_DISPATCH_FLOATING_TYPES_AND2(at::kHalf, at::kBFloat16, out.scalar_type(), "swiglu", [&] {
    swiglu_kernel<<<blocks, threads, 0, c10::cuda::getCurrentCUDAStream()>>>(
        dense_gate.const_data_ptr<scalar_t>(), dense_value.const_data_ptr<scalar_t>(),
        out.mutable_data_ptr<scalar_t>(), count);
  });
  return out;
}

}  // namespace port
