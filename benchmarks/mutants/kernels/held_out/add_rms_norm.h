#pragma once

#include <cmath>

// Adds a residual and applies RMS normalisation. The sum is kept for the next layer.
inline void add_rms_norm(float* out, float* summed, const float* x, const float* residual,
                         const float* gain, int rows, int dim, float eps) {
  constexpr int kLanes = 8;
  const int body = dim - dim % kLanes;
  for (int r = 0; r < rows; ++r) {
    const int base = r * dim;
    float lanes[kLanes] = {};
    for (int i = 0; i < body; i += kLanes) {
      for (int l = 0; l < kLanes; ++l) {
        const float v = x[base + i + l] + residual[base + i + l];
        summed[base + i + l] = v;
        lanes[l] += v * v;
      }
    }
    for (int half = kLanes / 2; half > 0; half /= 2) {
      for (int l = 0; l < half; ++l) {
        lanes[l] += lanes[l + half];
      }
    }
    float squares = lanes[0];
    for (int i = body; i < dim; ++i) {
      const float v = x[base + i] + residual[base + i];
      summed[base + i] = v;
      squares += v * v;
    }
    const float inverse = 1.0f / std::sqrt(squares / dim + eps);
    for (int i = 0; i < dim; ++i) {
      out[base + i] = summed[base + i] * inverse * gain[i];
    }
  }
}
