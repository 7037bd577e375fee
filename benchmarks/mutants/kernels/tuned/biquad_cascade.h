#pragma once

#include <algorithm>
#include <vector>

// Second-order sections (b0, b1, b2, a1, a2) over interleaved channels, a block at a time.
inline void biquad_cascade(float* out, const float* x, const float* sos, int frames, int channels,
                           int sections) {
  constexpr int kBlock = 64;
  double block[kBlock];
  std::vector<double> state(2 * sections);
  for (int c = 0; c < channels; ++c) {
    std::fill(state.begin(), state.end(), 0.0);
    for (int start = 0; start < frames; start += kBlock) {
      const int count = std::min(kBlock, frames - start);
      for (int i = 0; i < count; ++i) {
        block[i] = x[(start + i) * channels + c];
      }
      for (int s = 0; s < sections; ++s) {
        const float* k = sos + 5 * s;
        double z1 = state[2 * s];
        double z2 = state[2 * s + 1];
        for (int i = 0; i < count; ++i) {
          const double in = block[i];
          const double y = k[0] * in + z1;
          z1 = k[1] * in - k[3] * y + z2;
          z2 = k[2] * in - k[4] * y;
          block[i] = y;
        }
        state[2 * s] = z1;
        state[2 * s + 1] = z2;
      }
      for (int i = 0; i < count; ++i) {
        out[(start + i) * channels + c] = static_cast<float>(block[i]);
      }
    }
  }
}
