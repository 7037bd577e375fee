// Barriers, fences, shuffles and votes.
#pragma once

#include <parity/cuda/kernels.h>

namespace parity::emulator {

// What these two store is none of the kernel's own values.
template <class T>
__attribute__((no_sanitize("thread"))) uint64_t bits_of(T value) {
  static_assert(sizeof value <= sizeof(uint64_t), "a warp exchanges at most 8 bytes");
  uint64_t bits = 0;
  __builtin_memcpy(&bits, &value, sizeof value);
  return bits;
}

template <class T>
__attribute__((no_sanitize("thread"))) T with_bits(T value, uint64_t bits) {
  __builtin_memcpy((void*)&value, &bits, sizeof value);
  return value;
}

template <class T>
T shuffled(unsigned mask, T value, unsigned source) {
  return with_bits(value, wait_for_warp(WarpCall::kShuffle, mask, bits_of(value), source));
}

template <class T, class Combine>
T reduced(unsigned mask, T value, Combine combine) {
  unsigned left = wait_for_warp(WarpCall::kBallot, mask, 1);
  T whole = shuffled(mask, value, __builtin_ctz(left));
  while (left &= left - 1) whole = combine(whole, shuffled(mask, value, __builtin_ctz(left)));
  return whole;
}

}  // namespace parity::emulator

inline void __syncthreads() { parity::emulator::wait_for_block(false); }
inline int __syncthreads_count(int holds) { return parity::emulator::wait_for_block(holds); }
inline int __syncthreads_or(int holds) { return __syncthreads_count(holds) != 0; }
inline int __syncthreads_and(int holds) { return __syncthreads_count(!holds) == 0; }
inline void __syncwarp(unsigned mask = ~0u) {
  parity::emulator::wait_for_warp(parity::emulator::WarpCall::kSync, mask);
}
inline void __threadfence() { parity::emulator::fence(); }
inline void __threadfence_block() { parity::emulator::fence(); }
inline void __threadfence_system() { parity::emulator::fence(); }
inline void __nanosleep(unsigned) {}
[[noreturn]] inline void __trap() { parity::emulator::fail_assert("__trap()"); }

// A warp splits into groups of `width` lanes. A lane whose source lies beyond them keeps its value.
template <class T>
T __shfl_sync(unsigned mask, T value, int source, int width = warpSize) {
  const unsigned first = parity::emulator::own_lane() / width * width;
  return parity::emulator::shuffled(mask, value, first + unsigned(source) % width);
}
template <class T>
T __shfl_up_sync(unsigned mask, T value, unsigned by, int width = warpSize) {
  const unsigned lane = parity::emulator::own_lane(), steps = by % warpSize;
  return parity::emulator::shuffled(mask, value, lane % width >= steps ? lane - steps : lane);
}
template <class T>
T __shfl_down_sync(unsigned mask, T value, unsigned by, int width = warpSize) {
  const unsigned lane = parity::emulator::own_lane(), steps = by % warpSize;
  return parity::emulator::shuffled(mask, value,
                                    lane % width + steps < width ? lane + steps : lane);
}
template <class T>
T __shfl_xor_sync(unsigned mask, T value, int bits, int width = warpSize) {
  const unsigned lane = parity::emulator::own_lane(), source = lane ^ (unsigned(bits) % warpSize);
  return parity::emulator::shuffled(mask, value, source / width <= lane / width ? source : lane);
}

inline unsigned __activemask() {
  return parity::emulator::wait_for_warp(parity::emulator::WarpCall::kActiveMask, ~0u);
}
inline unsigned __ballot_sync(unsigned mask, int holds) {
  return parity::emulator::wait_for_warp(parity::emulator::WarpCall::kBallot, mask, holds != 0);
}
inline int __any_sync(unsigned mask, int holds) { return __ballot_sync(mask, holds) != 0; }
inline int __all_sync(unsigned mask, int holds) { return __ballot_sync(mask, !holds) == 0; }
template <class T>
unsigned __match_any_sync(unsigned mask, T value) {
  using namespace parity::emulator;
  return wait_for_warp(WarpCall::kMatch, mask, bits_of(value));
}

#define PARITY_REDUCTION(name, expression)                                              \
  template <class T>                                                                    \
  T __reduce_##name##_sync(unsigned mask, T value) {                                    \
    return parity::emulator::reduced(mask, value, [](T a, T b) { return expression; }); \
  }
PARITY_REDUCTION(add, a + b)
PARITY_REDUCTION(min, a < b ? a : b)
PARITY_REDUCTION(max, a > b ? a : b)
PARITY_REDUCTION(and, a& b)
PARITY_REDUCTION(or, a | b)
PARITY_REDUCTION(xor, a ^ b)
#undef PARITY_REDUCTION
