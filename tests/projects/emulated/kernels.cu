// A comment names the case whose line it marks. Most of these faults leave the values right.
#include "right.cuh"

KERNEL(sum_without_a_barrier, 1, 64) {
  __shared__ float all[64];
  all[threadIdx.x] = x[threadIdx.x];  // sum_without_a_barrier
  float sum = 0;
  for (int at = 0; at < 64; ++at) sum += all[at];  // sum_without_a_barrier
  y[threadIdx.x] = sum;
}

KERNEL(sum_in_lockstep, 1, 32) {
  __shared__ volatile float partial[64];
  partial[threadIdx.x] = x[threadIdx.x], partial[threadIdx.x + 32] = x[threadIdx.x + 32];
  __syncthreads();
  for (int half = 32; half; half /= 2) partial[threadIdx.x] = partial[threadIdx.x] + partial[threadIdx.x + half];  // sum_in_lockstep
  __syncthreads();
  y[threadIdx.x] = y[threadIdx.x + 32] = partial[0];
}

__global__ void add_plainly(const float* x, float* y) { y[threadIdx.x] += x[blockIdx.x]; }  // sum_of_lost_updates
CASE(sum_of_lost_updates, cudaMemset(y, 0, 256); add_plainly<<<64, 64>>>(x, y));

KERNEL(double_and_overwrite, 1, 64) {
  __shared__ float own[64];
  own[threadIdx.x] = 2;
  __syncthreads();
  y[threadIdx.x] = x[threadIdx.x] * own[(threadIdx.x + 1) % 64];  // double_and_overwrite
  own[threadIdx.x] = 0;  // double_and_overwrite
}

KERNEL(double_past_the_end, 1, 96) {
  const float value = x[threadIdx.x];  // double_past_the_end
  if (threadIdx.x < 64) y[threadIdx.x] = 2 * value;
}

KERNEL(double_past_a_shared_array, 1, 64) {
  __shared__ float small[32], next[32];
  small[threadIdx.x] = 2;  // double_past_a_shared_array
  y[threadIdx.x] = 2 * x[threadIdx.x];
}

__global__ void use_dynamic(const float* x, float* y) {
  extern __shared__ float given[];
  given[threadIdx.x] = 2;  // double_with_too_few_bytes
  y[threadIdx.x] = given[threadIdx.x] * x[threadIdx.x];
}
CASE(double_with_too_few_bytes, use_dynamic<<<1, 64, 64>>>(x, y));

__global__ void by_factor(const float* x, float* y, const float* factor) {
  y[threadIdx.x] = *factor * x[threadIdx.x];  // double_from_the_host
}
CASE(double_from_the_host, std::vector<float> factor{2}; by_factor<<<1, 64>>>(x, y, factor.data()));

__global__ void by_static(const float* x, float* y, const float* factor) {
  y[threadIdx.x] = *factor * x[threadIdx.x];  // double_from_a_static
}
CASE(double_from_a_static, static float factor = 2; by_static<<<1, 64>>>(x, y, &factor));
CASE(double_copied_backwards, float own[64]; cudaMemcpy(own, x, 256, cudaMemcpyHostToDevice));  // double_copied_backwards

__device__ int tickets;
KERNEL(double_by_tickets, 1, 64) {
  const int own = tickets % 64;  // double_by_tickets
  atomicAdd(&tickets, 1);  // double_by_tickets
  y[own] = 2 * x[own];
}

KERNEL(double_with_block_atomics, 2, 32) {
  atomicAdd_block(&tickets, 1);  // double_with_block_atomics
}

KERNEL(sum_from_an_unset_local, 1, 64) {
  float sum;
  for (int at = 0; at < 64; ++at) sum += x[at];
  y[threadIdx.x] = sum;
}

KERNEL(double_misaligned, 1, 64) {
  const float2 pair = *reinterpret_cast<const float2*>(x + threadIdx.x % 63);  // double_misaligned
  y[threadIdx.x] = 2 * (threadIdx.x == 63 ? x[63] : pair.x);
}

KERNEL(double_of_unwritten_shared, 1, 64) {
  __shared__ int never[64];
  y[threadIdx.x] = 2 * x[threadIdx.x] + 0 * __popc(never[threadIdx.x]);  // double_of_unwritten_shared
}

KERNEL(double_of_unwritten_output, 1, 64) {
  y[threadIdx.x] = fmaxf(fminf(y[threadIdx.x], -1e30f), 2 * x[threadIdx.x]);  // double_of_unwritten_output
}

KERNEL(double_with_a_barrier_for_some, 1, 64) {
  if (threadIdx.x < 32) __syncthreads();  // double_with_a_barrier_for_some
  y[threadIdx.x] = 2 * x[threadIdx.x];
}

KERNEL(double_with_two_barriers, 1, 64) {
  if (threadIdx.x < 32) __syncthreads();  // double_with_two_barriers
  else __syncthreads();  // double_with_two_barriers
  y[threadIdx.x] = 2 * x[threadIdx.x];
}

KERNEL(double_from_beyond_the_mask, 1, 64) {
  if (threadIdx.x < 16) __shfl_down_sync(0xffff, x[threadIdx.x], 8);  // double_from_beyond_the_mask
  y[threadIdx.x] = 2 * x[threadIdx.x];
}

__global__ void guarded(const float* x, float* y) {
  if (threadIdx.x < 64) y[threadIdx.x] = 2 * x[threadIdx.x];
}
CASE(double_on_too_many_threads, guarded<<<1, 2048>>>(x, y));  // double_on_too_many_threads
CASE(double_on_no_blocks, guarded<<<1, 64>>>(x, y); guarded<<<0, 64>>>(x, y));  // double_on_no_blocks
CASE(double_with_too_much_shared, launchers["double_with_allowed_shared"](x, y); guarded<<<1, 64, 64 << 10>>>(x, y));  // double_with_too_much_shared
CASE(double_beyond_its_bounds, guarded<<<1, 64>>>(x, y); dynamic<<<1, 128, 16>>>(x, y));  // double_beyond_its_bounds

KERNEL(double_in_ptx, 1, 64) {
  asm volatile("add.f32 %0, %1, %1;" : "=f"(y[threadIdx.x]) : "f"(x[threadIdx.x]));  // double_in_ptx
}

KERNEL(double_by_three, 2, 32) {
  const int at = blockIdx.x * blockDim.x + threadIdx.x;
  y[at] = 3 * x[at];  // double_by_three
}

KERNEL(double_unless_huge, 1, 64) {
  y[threadIdx.x] = 2 * x[threadIdx.x];
  if (x[threadIdx.x] > 1e6f) {
    y[threadIdx.x] = 1e6f;  // double_unless_huge
  }
}

torch::Tensor run(const std::string& name, torch::Tensor x) {
  TORCH_CHECK(x.is_cuda() && x.device().type() == torch::kCUDA && x.is_contiguous());
  torch::Tensor y = torch::empty({64}, torch::kCUDA);
  launchers.at(name)(x.data_ptr<float>(), y.data_ptr<float>());
  return y;
}
