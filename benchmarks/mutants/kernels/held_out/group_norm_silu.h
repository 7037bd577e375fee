#pragma once

#include <algorithm>
#include <cmath>

// Group normalisation and SiLU over [batch, groups * per_group, length].
inline void group_norm_silu(float* out, const float* x, const float* gamma, const float* beta,
                            int batch, int groups, int per_group, int length, float eps) {
  constexpr int kBlock = 256;
  const int count = per_group * length;
  for (int slab = 0; slab < batch * groups; ++slab) {
    const float* src = x + slab * count;
    float* dst = out + slab * count;
    // The moments of each block are merged into those of the blocks before it.
    double mean = 0.0;
    double spread = 0.0;
    for (int seen = 0; seen < count; seen += kBlock) {
      const int size = std::min(kBlock, count - seen);
      double block_mean = 0.0;
      for (int i = 0; i < size; ++i) {
        block_mean += src[seen + i];
      }
      block_mean /= size;
      for (int i = 0; i < size; ++i) {
        const double d = src[seen + i] - block_mean;
        spread += d * d;
      }
      const double delta = block_mean - mean;
      const double share = static_cast<double>(size) / (seen + size);
      mean += delta * share;
      spread += delta * delta * seen * share;
    }
    const float inverse = static_cast<float>(1.0 / std::sqrt(spread / count + eps));
    const int first = slab % groups * per_group;
    for (int c = 0; c < per_group; ++c) {
      const float scale = gamma[first + c] * inverse;
      const float shift = beta[first + c];
      for (int i = c * length; i < (c + 1) * length; ++i) {
        const float v = static_cast<float>(src[i] - mean) * scale + shift;
        dst[i] = v / (1.0f + std::exp(-v));
      }
    }
  }
}
