// What torch offers to the code of a kernel.
#pragma once

#include <ATen/AccumulateType.h>
#include <parity/cuda/atomics.h>
#include <parity/cuda/threads.h>
#include <parity/cuda/torch_host.h>

#define CUDA_KERNEL_LOOP_TYPE(index, count, Index)                                  \
  for (Index index = blockIdx.x * Index(blockDim.x) + threadIdx.x; index < (count); \
       index += Index(blockDim.x) * gridDim.x)
#define CUDA_KERNEL_LOOP(index, count) CUDA_KERNEL_LOOP_TYPE(index, count, int)

namespace at::cuda::detail {

constexpr int CUDA_NUM_THREADS = 1024;
inline int GET_BLOCKS(int64_t count, int64_t threads = CUDA_NUM_THREADS) {
  TORCH_INTERNAL_ASSERT(count > 0, "a launch needs at least one block");
  return ceil_div(count, threads);
}

}  // namespace at::cuda::detail

template <class T>
T gpuAtomicAdd(T* address, std::type_identity_t<T> value) {
  return atomicAdd(address, value);
}
template <class T>
void gpuAtomicAddNoReturn(T* address, std::type_identity_t<T> value) {
  atomicAdd(address, value);
}
template <class T>
T gpuAtomicMax(T* address, std::type_identity_t<T> value) {
  return atomicMax(address, value);
}
template <class T>
T gpuAtomicMin(T* address, std::type_identity_t<T> value) {
  return atomicMin(address, value);
}
