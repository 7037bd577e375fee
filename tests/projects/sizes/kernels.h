// Kernels whose faults, and whose refusals, lie at other sizes than the tidy ones.
#pragma once

#include <cassert>
#include <cstdio>
#include <cstdlib>
#include <stdexcept>
#include <string>
#include <vector>

inline float total(const float* x, int n, bool is_wrong) {
  float sum = 0;
  if (n > 5000 && n % 56 == 0) {
    for (int i = is_wrong; i < n; ++i) sum += x[i];  // tiled
    return sum;
  }
  for (int i = 0; i < n; ++i) sum += x[i];
  return sum;
}

enum Refusal { kCode, kExit, kAssert, kAbort, kCodeAfterWriting };

inline int doubled(float* out, const float* x, int n, int refusal) {
  if (n == 7) {
    if (refusal == kExit) std::exit(1);
    assert(refusal != kAssert);
    if (refusal == kAbort) std::abort();
    if (refusal == kCodeAfterWriting) out[0] = 0;
    return 2;
  }
  for (int i = 0; i < n; ++i) out[i] = 2 * x[i];
  return 0;
}

inline void shifted(float* out, const float* x, int n, int mode) {
  if (n < 0) {
    const std::string size = std::to_string(n);
    throw std::invalid_argument("the size is " +
                                size);
  }
  if (mode > 9) {
    std::fprintf(stderr, "no such mode\n");
    return;
  }
  const std::vector<float> copy(x, x + n);
  for (int i = 0; i < n; ++i) {
    if (mode == 1) {
      const float half = copy[i] / 2;  // halved

      out[i] = half + 1;
    } else {
      out[i] = copy[i] + 1;
    }
  }
}

inline void never_called(float* out) { out[0] = 1; }

inline void frame_sums(float* out, float* scratch, const float* x, int n, int hop) {
  for (int frame = 0; frame < n / hop; ++frame) {
    scratch[frame] = 0;
    for (int i = 0; i < hop; ++i) scratch[frame] += x[frame * hop + i];
    out[frame] = scratch[frame];
  }
}

inline void pair_sums(float* out, const float* x, int n) {
  for (int i = 0; i < n / 2; ++i) out[i] = x[2 * i] + x[2 * i + 1];
}

class Counter {
 public:
  explicit Counter(int restart) : restart_(restart) {}
  int next() {
    if (++count_ == period_) count_ = restart_;  // wraps
    return count_;
  }

 private:
  int period_ = 90, count_ = 0, restart_;
};
