// What nvcc gives a .cu file without any #include. torch's headers, if it has any, come before.
#pragma once

#include <parity/cuda/atomics.h>
#include <parity/cuda/intrinsics.h>
#include <parity/cuda/threads.h>

// Under nvcc, torch's headers bring these.
#ifdef TORCH_CHECK
#include <ATen/AccumulateType.h>
#include <parity/cuda/half.h>
#include <parity/cuda/torch_host.h>

namespace at {

template <class T>
struct RestrictPtrTraits {
  using PtrType = T* __restrict__;
};

}  // namespace at
#endif

#define __CUDACC__ 1
#define __CUDA_ARCH__ 800
#define __noinline__
