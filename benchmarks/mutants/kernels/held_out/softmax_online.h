#pragma once

#include <algorithm>
#include <cmath>

// Softmax of scale * x along each row. Long rows find their maximum and sum in a single pass.
inline void softmax_online(float* out, const float* x, int rows, int n, float scale) {
  constexpr int kChunk = 32;
  constexpr int kShortRow = 96;
  for (int r = 0; r < rows; ++r) {
    const float* src = x + r * n;
    float* dst = out + r * n;
    float peak = src[0] * scale;
    float total = 0.0f;
    if (n <= kShortRow) {
      for (int i = 1; i < n; ++i) {
        peak = std::max(peak, src[i] * scale);
      }
      for (int i = 0; i < n; ++i) {
        dst[i] = std::exp(src[i] * scale - peak);
        total += dst[i];
      }
      const float inverse = 1.0f / total;
      for (int i = 0; i < n; ++i) {
        dst[i] *= inverse;
      }
      continue;
    }
    for (int begin = 0; begin < n; begin += kChunk) {
      const int end = std::min(begin + kChunk, n);
      float next_peak = peak;
      for (int i = begin; i < end; ++i) {
        next_peak = std::max(next_peak, src[i] * scale);
      }
      float partial = 0.0f;
      for (int i = begin; i < end; ++i) {
        partial += std::exp(src[i] * scale - next_peak);
      }
      total = total * std::exp(peak - next_peak) + partial;
      peak = next_peak;
    }
    const float inverse = 1.0f / total;
    for (int i = 0; i < n; ++i) {
      dst[i] = std::exp(src[i] * scale - peak) * inverse;
    }
  }
}
