#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

// The diagonal state-space recurrence of Mamba, with a register tile of states.
inline void selective_scan(float* out, float* last_state, const float* x, const float* dt,
                           const float* a, const float* b, const float* c, const float* skip,
                           int steps, int channels, int states) {
  constexpr int kTile = 8;
  std::vector<float> y(steps);
  for (int ch = 0; ch < channels; ++ch) {
    for (int t = 0; t < steps; ++t) {
      y[t] = skip[ch] * x[t * channels + ch];
    }
    for (int s0 = 0; s0 < states; s0 += kTile) {
      const int live = std::min(kTile, states - s0);
      const float* rate = a + ch * states + s0;
      float h[kTile] = {};
      for (int t = 0; t < steps; ++t) {
        const float delta = dt[t * channels + ch];
        const float drive = delta * x[t * channels + ch];
        const int at = t * states + s0;
        float read = 0.0f;
        for (int s = 0; s < live; ++s) {
          h[s] = std::exp(delta * rate[s]) * h[s] + drive * b[at + s];
          read += h[s] * c[at + s];
        }
        y[t] += read;
      }
      std::copy(h, h + live, last_state + ch * states + s0);
    }
    for (int t = 0; t < steps; ++t) {
      out[t * channels + ch] = y[t];
    }
  }
}
