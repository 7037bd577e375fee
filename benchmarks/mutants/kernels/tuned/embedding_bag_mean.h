#pragma once

#include <algorithm>
#include <cstdint>

// Mean of the table rows in each bag. An empty bag gives zeros.
inline void embedding_bag_mean(float* out, const float* table, const std::int64_t* indices,
                               const std::int64_t* offsets, int bags, int count, int dim) {
  constexpr int kSlice = 24;
  for (int b = 0; b < bags; ++b) {
    const int begin = static_cast<int>(offsets[b]);
    const int end = b + 1 < bags ? static_cast<int>(offsets[b + 1]) : count;
    float* dst = out + b * dim;
    if (begin == end) {
      std::fill(dst, dst + dim, 0.0f);
      continue;
    }
    const float inverse = 1.0f / (end - begin);
    for (int d0 = 0; d0 < dim; d0 += kSlice) {
      const int live = std::min(kSlice, dim - d0);
      float acc[kSlice] = {};
      int i = begin;
      for (; i + 2 <= end; i += 2) {
        const float* first = table + indices[i] * dim + d0;
        const float* second = table + indices[i + 1] * dim + d0;
        for (int d = 0; d < live; ++d) {
          acc[d] += first[d] + second[d];
        }
      }
      if (i < end) {
        const float* last = table + indices[i] * dim + d0;
        for (int d = 0; d < live; ++d) {
          acc[d] += last[d];
        }
      }
      for (int d = 0; d < live; ++d) {
        dst[d0 + d] = acc[d] * inverse;
      }
    }
  }
}
