// CUB's reductions over a warp and over a block. As in CUB, only the first thread gets the result.
#pragma once

#include <parity/cuda/threads.h>

#define CUB_VERSION 200700

namespace cub {

template <class Key_, class Value_>
struct KeyValuePair {
  using Key = Key_;
  using Value = Value_;
  Key key;
  Value value;
};

struct Sum {
  template <class A, class B>
  auto operator()(const A& a, const B& b) const {
    return a + b;
  }
};
struct Max {
  template <class T>
  T operator()(const T& a, const T& b) const {
    return b > a ? b : a;
  }
};
struct Min {
  template <class T>
  T operator()(const T& a, const T& b) const {
    return b < a ? b : a;
  }
};
struct ArgMax {
  template <class T>
  T operator()(const T& a, const T& b) const {
    return b.value > a.value || (b.value == a.value && b.key < a.key) ? b : a;
  }
};
struct ArgMin {
  template <class T>
  T operator()(const T& a, const T& b) const {
    return b.value < a.value || (b.value == a.value && b.key < a.key) ? b : a;
  }
};

enum BlockReduceAlgorithm {
  BLOCK_REDUCE_RAKING_COMMUTATIVE_ONLY,
  BLOCK_REDUCE_RAKING,
  BLOCK_REDUCE_WARP_REDUCTIONS,
};

namespace detail {

// Reduces the first `count` of `width` lanes, which start at a multiple of `spacing`.
template <class T, class Combine>
T reduce_lanes(T value, Combine combine, int count, int width, int spacing) {
  const int lane = parity::emulator::own_lane(), place = lane % spacing;
  const unsigned mask = (~0u >> (warpSize - width)) << (lane - place);
  for (int by = 1; by < width; by *= 2) {
    const bool has_source = place + by < count && place + by < width;
    unsigned words[(sizeof(T) + 3) / 4] = {};
    __builtin_memcpy(words, &value, sizeof value);
    for (unsigned& word : words) word = __shfl_sync(mask, word, has_source ? lane + by : lane);
    T other = value;
    __builtin_memcpy((void*)&other, words, sizeof other);
    if (has_source) value = combine(value, other);
  }
  return value;
}

}  // namespace detail

template <class T, int kWidth = warpSize>
class WarpReduce {
 public:
  struct TempStorage {};

  explicit WarpReduce(TempStorage&) {}
  template <class Combine>
  T Reduce(T value, Combine combine, int count = kWidth) {
    return detail::reduce_lanes(value, combine, count, kWidth,
                                warpSize % kWidth ? warpSize : kWidth);
  }
  T Sum(T value, int count = kWidth) { return Reduce(value, cub::Sum(), count); }
};

template <class T, int kX, BlockReduceAlgorithm = BLOCK_REDUCE_WARP_REDUCTIONS, int kY = 1,
          int kZ = 1>
class BlockReduce {
  static constexpr int kThreads = kX * kY * kZ, kWarps = (kThreads + warpSize - 1) / warpSize;

 public:
  struct TempStorage {
    alignas(T) char of_warps[kWarps * sizeof(T)];
  };

  BlockReduce() : BlockReduce(own_storage()) {}
  explicit BlockReduce(TempStorage& storage) : of_warps_((T*)storage.of_warps) {}

  template <class Combine>
  T Reduce(T value, Combine combine, int count = kThreads) {
    const int thread = threadIdx.x + kX * (threadIdx.y + kY * threadIdx.z),
              warp = thread / warpSize;
    const int left = kThreads - warp * warpSize,
              width = left > 0 && left < warpSize ? left : warpSize;
    value = detail::reduce_lanes(value, combine, count - warp * warpSize, width, warpSize);
    if (thread % warpSize == 0) of_warps_[warp] = value;
    __syncthreads();
    for (int other = 1; thread == 0 && other < kWarps && other * warpSize < count; ++other) {
      value = combine(value, of_warps_[other]);
    }
    return value;
  }
  template <int kItems, class Combine>
  T Reduce(T (&items)[kItems], Combine combine) {
    T value = items[0];
    for (int item = 1; item < kItems; ++item) value = combine(value, items[item]);
    return Reduce(value, combine);
  }
  T Sum(T value, int count = kThreads) { return Reduce(value, cub::Sum(), count); }
  template <int kItems>
  T Sum(T (&items)[kItems]) {
    return Reduce(items, cub::Sum());
  }

 private:
  static TempStorage& own_storage() {
    static auto& storage = parity::emulator::static_shared<TempStorage>("BlockReduce");
    return storage;
  }

  T* of_warps_;
};

}  // namespace cub
