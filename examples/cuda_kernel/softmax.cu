#include <ATen/Dispatch.h>
#include <ATen/ops/empty_like.h>
#include <c10/cuda/CUDAGuard.h>
#include <c10/cuda/CUDAStream.h>

#include "softmax.h"

namespace port {

constexpr int kThreads = 32;

enum Reduction { kMaximum, kSum };

__device__ float reduce(float own, Reduction reduction) {
  __shared__ float partial[kThreads];
  partial[threadIdx.x] = own;
  __syncthreads();
  for (int half = kThreads / 2; half > 0; half /= 2) {
    if (threadIdx.x < half) {
      const float a = partial[threadIdx.x], b = partial[threadIdx.x + half];
      partial[threadIdx.x] = reduction == kSum ? a + b : fmaxf(a, b);
    }
    __syncthreads();
  }
  const float whole = partial[0];
  __syncthreads();  // or the next reduction would overwrite it
  return whole;
}

template <class T>
__global__ void softmax_kernel(const T* x, T* y, int64_t width) {
  x += blockIdx.x * width;
  y += blockIdx.x * width;
  float peak = -INFINITY, sum = 0;
  for (int64_t i = threadIdx.x; i < width; i += kThreads) peak = fmaxf(peak, x[i]);
  peak = reduce(peak, kMaximum);
  for (int64_t i = threadIdx.x; i < width; i += kThreads) sum += expf(float(x[i]) - peak);
  sum = reduce(sum, kSum);
  for (int64_t i = threadIdx.x; i < width; i += kThreads) y[i] = expf(float(x[i]) - peak) / sum;
}

at::Tensor softmax(const at::Tensor& x) {
  if (!x.is_cuda()) return x.softmax(-1);

  const c10::cuda::CUDAGuard on_device(x.device());
  const at::Tensor dense = x.contiguous();
  at::Tensor y = at::empty_like(dense);
  if (y.numel() == 0) return y;  // a launch of no blocks is an error
  const int64_t width = y.size(-1), rows = y.numel() / width;
  AT_DISPATCH_FLOATING_TYPES_AND2(at::kHalf, at::kBFloat16, y.scalar_type(), "softmax", [&] {
    softmax_kernel<<<rows, kThreads, 0, c10::cuda::getCurrentCUDAStream()>>>(
        dense.const_data_ptr<scalar_t>(), y.mutable_data_ptr<scalar_t>(), width);
  });
  return y;
}

}  // namespace port
