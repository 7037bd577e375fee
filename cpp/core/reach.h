// What the runtime asks of tracer/reach.cpp, which only a traced build links.
#pragma once

#include <cstddef>
#include <cstdint>

namespace parity {

// The start of a block, or a comparison of two integers. parity/core/model/reach.py reads it.
struct Point {
  enum Kind : int64_t { kBlock, kComparison, kComparisonWithConstant };

  uintptr_t instruction;  // which follows the call of the hook
  int64_t variant;        // tells the cases of one switch apart
  Kind kind;
  int64_t first[2], last[2];  // the operands, of which a constant is the first
};

using PointSink = void (*)(const Point&, void* context);

}  // namespace parity

// A build with CUDA kernels is traced, and gives the verdict too. Those calls are not followed.
extern "C" __attribute__((weak)) void parity_follow(bool follows);

// Gives `sink` each point that has been reached since the last time, in the order of their first
// visits. Returns how many blocks have run, or -1 if there were too many points to keep.
// Without a sink, it only counts, and keeps the points.
extern "C" __attribute__((weak)) int64_t parity_take_points(parity::PointSink sink, void* context);
