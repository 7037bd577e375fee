// What parity/build/codegen/cuda_syntax.py turns a kernel, a launch and shared memory into.
#pragma once

#include <parity/cuda/runtime.h>

// They change only while the thread that reads them does not run.
extern const uint3 threadIdx __asm__("parity_thread_index"), blockIdx __asm__("parity_block_index");
extern const dim3 blockDim __asm__("parity_block_size"), gridDim __asm__("parity_grid_size");
constexpr int warpSize = parity::emulator::kLanes;

namespace parity::emulator {

constexpr unsigned launch_bounds(unsigned most_threads = kMostThreads, int = 0, int = 0) {
  return most_threads;
}

// `body` holds the kernel's arguments. As on a GPU, each thread gets a copy of their bytes.
template <class Body>
void kernel(const char* name, unsigned most_threads, const Body& body) {
  const auto run = [](void* own) { (*(Body*)own)(); };
  keep_for_launch({name, __builtin_return_address(0), most_threads, &body, sizeof body, run});
}

inline void launch(dim3 grid, dim3 block, size_t dynamic_shared = 0, cudaStream_t = {}) {
  launch_kept({grid.x, grid.y, grid.z}, {block.x, block.y, block.z}, dynamic_shared);
}

template <class T>
T& static_shared(const char* name) {
  return *(T*)declare_shared(name, sizeof(T));
}

template <class T>
T& extern_shared(const char*) {
  return *(T*)dynamic_shared();
}

}  // namespace parity::emulator
