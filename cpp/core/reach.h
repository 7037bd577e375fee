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

}  // namespace parity

// A build with CUDA kernels is traced, and gives the verdict too. Those calls are not followed.
extern "C" __attribute__((weak)) void parity_follow(bool follows);

// How many blocks have run since the points were taken, or -1 if there were too many to keep.
extern "C" __attribute__((weak)) int64_t parity_blocks_run();

// The points that have been reached since the last time, in the order of their first visits, with
// each instruction as an offset in its library. They last until the next time.
extern "C" __attribute__((weak)) const parity::Point* parity_take_points(size_t* count);
