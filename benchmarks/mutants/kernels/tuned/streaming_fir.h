#pragma once

#include <algorithm>
#include <vector>

// One block of an FIR filter. `history` holds the last `taps` samples, oldest first.
inline void streaming_fir(float* out, float* next_history, const float* x, const float* history,
                          const float* h, int n, int taps) {
  int capacity = 1;
  while (capacity < taps) {
    capacity *= 2;
  }
  const int mask = capacity - 1;
  std::vector<float> ring(capacity);
  std::copy(history, history + taps, ring.begin());
  int head = taps - 1;
  for (int i = 0; i < n; ++i) {
    head = (head + 1) & mask;
    ring[head] = x[i];
    const int newest = head + capacity;
    float even = 0.0f;
    float odd = 0.0f;
    int k = 0;
    for (; k + 4 <= taps; k += 4) {
      even += h[k] * ring[(newest - k) & mask];
      odd += h[k + 1] * ring[(newest - k - 1) & mask];
      even += h[k + 2] * ring[(newest - k - 2) & mask];
      odd += h[k + 3] * ring[(newest - k - 3) & mask];
    }
    for (; k < taps; ++k) {
      even += h[k] * ring[(newest - k) & mask];
    }
    out[i] = even + odd;
  }
  for (int k = 0; k < taps; ++k) {
    next_history[taps - 1 - k] = ring[(head + capacity - k) & mask];
  }
}
