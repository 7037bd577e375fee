#pragma once

#include <algorithm>
#include <vector>

// Upsamples, filters and downsamples, without ever forming the zero-stuffed signal.
inline void polyphase_resample(float* out, const float* x, const float* h, int n, int taps, int up,
                               int down) {
  const int per_phase = (taps + up - 1) / up;
  std::vector<float> bank(up * per_phase, 0.0f);
  for (int k = 0; k < taps; ++k) {
    bank[k % up * per_phase + k / up] = h[k];
  }
  const int count = ((n - 1) * up + taps + down - 1) / down;
  int phase = 0;
  int newest = 0;
  for (int i = 0; i < count; ++i) {
    const float* filter = bank.data() + phase * per_phase;
    const int begin = std::max(0, newest - n + 1);
    const int end = std::min(per_phase, newest + 1);
    float acc = 0.0f;
    for (int j = begin; j < end; ++j) {
      acc += filter[j] * x[newest - j];
    }
    out[i] = acc;
    phase += down;
    newest += phase / up;
    phase %= up;
  }
}
