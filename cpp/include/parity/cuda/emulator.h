// What CUDA source asks of cpp/emulator/, which runs kernels on the stand-in device.
#pragma once

#include <cstddef>
#include <cstdint>

namespace parity::emulator {

struct Extent {
  unsigned x, y, z;
};

// The body of a kernel, with its arguments.
struct Kernel {
  const char* name;
  void* inside;           // an instruction of the __global__ function
  unsigned most_threads;  // from __launch_bounds__
  const void* arguments;
  size_t bytes;
  void (*run)(void* arguments);
};

// Of an A100, but for the shared memory that a kernel may ask for, which is an H100's.
constexpr unsigned kLanes = 32, kMostThreads = 1024, kMostThreadsInZ = 64;
constexpr unsigned kMostBlocksInX = 0x7fffffff, kMostBlocksInYOrZ = 65535;
constexpr size_t kUsualShared = 48 << 10, kMostShared = 227 << 10;

// A call of a kernel only keeps it, and the launch that follows runs it.
void keep_for_launch(const Kernel& kernel);
void launch_kept(Extent grid, Extent block, size_t dynamic_shared);
void allow_shared(const void* kernel, size_t bytes);

// The thread has come to the kernel's closing brace, and not to a `return`.
void reach_end();
// Returns the number of threads for which `is_counted` holds.
unsigned wait_for_block(bool is_counted);

enum class WarpCall { kSync, kShuffle, kBallot, kMatch, kActiveMask };
unsigned own_lane();
uint64_t wait_for_warp(WarpCall call, unsigned mask, uint64_t value = 0, unsigned source = 0);

// Some atomic operations check the old value, so that it does no harm to read it ahead of them.
enum class Atomic { kReplaces, kUpdates, kChecks };
// What the thread does to `address` between these two is one atomic operation.
void begin_atomic(void* address, size_t size, Atomic kind, bool is_of_one_block);
void end_atomic();
void fence();

void* declare_shared(const char* name, size_t bytes);
void* dynamic_shared();

// The memory of cudaMalloc, and memory that the host and the kernels can both use.
void* allocate(size_t bytes, bool is_for_host_too);
bool release(void* memory);
// Either side may be the host's or the device's, unless the call has named it the device's.
void copy(void* to, const void* from, size_t bytes, bool is_to_device, bool is_from_device);
void fill(void* to, int byte, size_t bytes);

// A float of 16 bits has 5 bits of exponent, or 8 if it is a bfloat16.
uint16_t narrowed(double value, int exponent_bits);
float widened(uint16_t bits, int exponent_bits);

[[noreturn]] void fail_assert(const char* message);
// Ends the case, which the stand-in cannot judge.
[[noreturn]] void refuse(const char* what);

}  // namespace parity::emulator
