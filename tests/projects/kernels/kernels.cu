#include "kernels.h"

__global__ void double_each(float* values, int count) {
  if (threadIdx.x < count) values[threadIdx.x] *= FACTOR;
}

at::Tensor doubled(const at::Tensor& x, int threads) {
  if (!x.is_cuda()) return x.mul(FACTOR);
  const at::Tensor out = x.detach().clone();
  double_each<<<1, threads>>>(out.mutable_data_ptr<float>(), out.numel());
  return out;
}
