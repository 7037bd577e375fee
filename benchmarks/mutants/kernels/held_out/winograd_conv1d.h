#pragma once

#include <vector>

// Three-tap convolution of the same length as its input, two outputs at a time by F(2, 3).
inline void winograd_conv1d(float* out, const float* x, const float* w, int c_in, int c_out,
                            int length) {
  const int tiles = (length + 1) / 2;
  std::vector<float> data(tiles * c_in * 4);
  for (int c = 0; c < c_in; ++c) {
    const float* src = x + c * length;
    for (int t = 0; t < tiles; ++t) {
      const int i = 2 * t;
      const float d0 = i > 0 ? src[i - 1] : 0.0f;
      const float d1 = src[i];
      const float d2 = i + 1 < length ? src[i + 1] : 0.0f;
      const float d3 = i + 2 < length ? src[i + 2] : 0.0f;
      float* d = data.data() + (t * c_in + c) * 4;
      d[0] = d0 - d2;
      d[1] = d1 + d2;
      d[2] = d2 - d1;
      d[3] = d1 - d3;
    }
  }
  std::vector<float> filter(c_in * 4);
  for (int o = 0; o < c_out; ++o) {
    for (int c = 0; c < c_in; ++c) {
      const float* g = w + (o * c_in + c) * 3;
      filter[4 * c] = g[0];
      filter[4 * c + 1] = 0.5f * (g[0] + g[1] + g[2]);
      filter[4 * c + 2] = 0.5f * (g[0] - g[1] + g[2]);
      filter[4 * c + 3] = g[2];
    }
    for (int t = 0; t < tiles; ++t) {
      const float* d = data.data() + t * c_in * 4;
      float m[4] = {};
      for (int c = 0; c < c_in; ++c) {
        for (int j = 0; j < 4; ++j) {
          m[j] += filter[4 * c + j] * d[4 * c + j];
        }
      }
      out[o * length + 2 * t] = m[0] + m[1] + m[2];
      if (2 * t + 1 < length) {
        out[o * length + 2 * t + 1] = m[1] - m[2] - m[3];
      }
    }
  }
}
