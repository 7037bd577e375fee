#include <cooperative_groups.h>
#include <cub/cub.cuh>
#include <cublas_v2.h>
#include <cuda_bf16.h>

#include "harness.cuh"

namespace cg = cooperative_groups;

template <int kCount, class T = float>
__device__ T sum_of_block(T own) {
  __shared__ T partial[kCount], unused[2][3];
  partial[threadIdx.x] = own;
  __syncthreads();
  for (int half = kCount / 2; half; half /= 2) {
    if (threadIdx.x < half) partial[threadIdx.x] += partial[threadIdx.x + half];
    __syncthreads();
  }
  return partial[0];
}

KERNEL(sum_in_a_tree, 1, 64) { y[threadIdx.x] = sum_of_block<64>(x[threadIdx.x]); }

template <class T>
__global__ void __launch_bounds__(64) dynamic(const T* __restrict__ x, T* y, const T* unused = NULL) {
  extern __shared__ __align__(sizeof(T)) unsigned char bytes[];
  T* partial = reinterpret_cast<T*>(bytes);
  T sum = x[threadIdx.x];
  for (int by = 16; by; by /= 2) sum += __shfl_xor_sync(kAll, sum, by);
  if (threadIdx.x % warpSize == 0) partial[threadIdx.x / warpSize] = sum;
  __syncthreads();
  y[threadIdx.x] = partial[0] + partial[1];
}
CASE(sum_by_shuffles, dynamic<float> << <1, dim3(64), 2 * sizeof(float), 0 >> > (x, y, NULL));

KERNEL(sum_in_one_warp, 1, 32) {
  __shared__ volatile float partial[32];
  const int lane = threadIdx.x;
  partial[lane] = x[lane] + x[lane + 32];
  for (int half = 16; half; half /= 2) {
    __syncwarp();
    if (lane < half) partial[lane] = partial[lane] + partial[lane + half];
  }
  __syncwarp();
  y[lane] = y[lane + 32] = partial[0];
}

KERNEL(sum_by_cub, 1, 64) {
  using Reduce = cub::BlockReduce<float, 64>;
  __shared__ typename Reduce::TempStorage storage;
  __shared__ float sum;
  const float own = Reduce(storage).Sum(x[threadIdx.x]);
  if (threadIdx.x == 0) sum = own;
  __syncthreads();
  y[threadIdx.x] = sum;
}

__device__ unsigned finished;
__device__ float of_blocks[4];
KERNEL(sum_in_the_last_block, 4, 16) {
  __shared__ bool is_last;
  const float sum = sum_of_block<16>(x[blockIdx.x * 16 + threadIdx.x]);
  if (threadIdx.x == 0) {
    of_blocks[blockIdx.x] = sum;
    __threadfence();
    is_last = atomicInc(&finished, 3) == 3;
  }
  __syncthreads();
  for (int at = threadIdx.x; is_last && at < 64; at += 16) {
    y[at] = of_blocks[0] + of_blocks[1] + of_blocks[2] + of_blocks[3];
  }
}

__device__ void add_by_exchange(float* sum, const float& term) {
  int old = *(int*)sum, assumed;
  do {
    assumed = old;
    old = atomicCAS((int*)sum, assumed, __float_as_int(__int_as_float(assumed) + term));
  } while (assumed != old);
}
__global__ void add_all(const float* x, float* sums) {
  if (blockIdx.y) add_by_exchange(sums + 1, x[blockIdx.x * 16 + threadIdx.x]);
  else atomicAdd(sums, x[blockIdx.x * 16 + threadIdx.x]);
}
__global__ void spread(const float* sums, float* y) { y[threadIdx.x] = sums[threadIdx.x % 2]; }
CASE(sum_by_atomics, float* sums; cudaMalloc(&sums, 8); cudaMemset(sums, 0, 8);
     add_all<<<dim3(4, 2), 16>>>(x, sums); spread<<<1, 64>>>(sums, y); cudaFree(sums));

KERNEL(double_after_a_return, 1, 96) {
  __shared__ float mirrored[64];
  if (threadIdx.x >= 64) return;
  mirrored[63 - threadIdx.x] = x[threadIdx.x];
  __syncthreads();
  y[63 - threadIdx.x] = 2 * mirrored[threadIdx.x];
}

KERNEL(double_by_a_factor_that_all_store, 2, 64) {
  __shared__ float factor;
  factor = 2;
  y[threadIdx.x] = factor * x[threadIdx.x];
}

KERNEL(double_as_vectors, 1, dim3(4, 2, 2)) {
  const int at = threadIdx.x + 4 * (threadIdx.y + 2 * threadIdx.z);
  const float4 four = __ldg(reinterpret_cast<const float4*>(x) + at);
  reinterpret_cast<float4*>(y)[at] = make_float4(2 * four.x, 2 * four.y, 2 * four.z, 2 * four.w);
}

KERNEL(double_in_16_bits, 1, 64) {
  __shared__ __half ones[64];
  ones[threadIdx.x] = __float2half(0.5f) + __float2half(0.5003f);  // which rounds to 1
  __syncthreads();
  const float2 pair = __half22float2(reinterpret_cast<__half2*>(ones)[threadIdx.x / 2]);
  y[threadIdx.x] = x[threadIdx.x] * (pair.x + __bfloat162float(__float2bfloat16(pair.y + 0.003f)));
}

KERNEL(double_by_votes, 1, 64) {
  if (threadIdx.x % 2) {
    const unsigned odd = __activemask();
    y[threadIdx.x] = x[threadIdx.x] * __popc(__ballot_sync(odd, threadIdx.x % 32 < 4));
  } else {
    y[threadIdx.x] = x[threadIdx.x] * __shfl_sync(0x55555555, threadIdx.x % 32, 2);
  }
}

__constant__ float factors[2];
__global__ void through_a_table(float* const* table) {
  table[1][threadIdx.x] = table[0][threadIdx.x] * factors[1];
}
CASE(double_through_a_table, const float* pointers[] = {x, y}; const float given[] = {0, 2};
     cudaMemcpyToSymbol(factors, given, sizeof given); float** table; cudaMalloc(&table, 16);
     cudaMemcpy(table, pointers, 16, cudaMemcpyHostToDevice); through_a_table<<<1, 64>>>(table);
     cudaFree(table));

template <class T>
__global__ void with_much_shared(const T* x, T* y) {
  y[threadIdx.x] = x[threadIdx.x] * (erff(erfinvf(0.5f)) + 1.5f);
}
CASE(double_with_allowed_shared,
     cudaFuncSetAttribute(with_much_shared<float>, cudaFuncAttributeMaxDynamicSharedMemorySize, 64 << 10);
     with_much_shared<<<1, 64, 64 << 10>>>(x, y));
