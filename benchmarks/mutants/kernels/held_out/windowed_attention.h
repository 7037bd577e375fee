#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

// Causal attention over the last `window` tokens, with `group` query heads to each key head.
// All tensors are [tokens, heads, dim].
inline void windowed_attention(float* out, const float* q, const float* k, const float* v,
                               int tokens, int kv_heads, int group, int dim, int window) {
  constexpr int kKeys = 16;
  const int heads = kv_heads * group;
  const float scale = 1.0f / std::sqrt(static_cast<float>(dim));
  std::vector<float> acc(dim);
  float scores[kKeys];
  for (int t = 0; t < tokens; ++t) {
    const int first = std::max(0, t - window + 1);
    for (int h = 0; h < heads; ++h) {
      const float* query = q + (t * heads + h) * dim;
      const int shared = h / group;
      float peak = -std::numeric_limits<float>::infinity();
      float total = 0.0f;
      std::fill(acc.begin(), acc.end(), 0.0f);
      for (int s0 = first; s0 <= t; s0 += kKeys) {
        const int count = std::min(kKeys, t + 1 - s0);
        float next_peak = peak;
        for (int s = 0; s < count; ++s) {
          const float* key = k + ((s0 + s) * kv_heads + shared) * dim;
          float dot = 0.0f;
          for (int d = 0; d < dim; ++d) {
            dot += query[d] * key[d];
          }
          scores[s] = dot * scale;
          next_peak = std::max(next_peak, scores[s]);
        }
        const float carry = std::exp(peak - next_peak);
        peak = next_peak;
        total *= carry;
        for (int d = 0; d < dim; ++d) {
          acc[d] *= carry;
        }
        for (int s = 0; s < count; ++s) {
          const float* value = v + ((s0 + s) * kv_heads + shared) * dim;
          const float weight = std::exp(scores[s] - peak);
          total += weight;
          for (int d = 0; d < dim; ++d) {
            acc[d] += weight * value[d];
          }
        }
      }
      for (int d = 0; d < dim; ++d) {
        out[(t * heads + h) * dim + d] = acc[d] / total;
      }
    }
  }
}
