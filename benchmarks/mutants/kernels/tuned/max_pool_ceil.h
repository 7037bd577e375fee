#pragma once

#include <algorithm>

inline int pooled_extent(int size, int kernel, int stride) {
  const int count = (size - kernel + stride - 1) / stride + 1;
  return (count - 1) * stride >= size ? count - 1 : count;
}

// Max pooling that keeps the partial windows at the bottom and right edges.
inline void max_pool_ceil(float* out, const float* x, int planes, int height, int width, int kernel,
                          int stride) {
  const int out_h = pooled_extent(height, kernel, stride);
  const int out_w = pooled_extent(width, kernel, stride);
  const bool halving = kernel == 2 && stride == 2;
  for (int p = 0; p < planes; ++p) {
    for (int oy = 0; oy < out_h; ++oy) {
      const float* src = x + (p * height + oy * stride) * width;
      float* dst = out + (p * out_h + oy) * out_w;
      const int rows = std::min(kernel, height - oy * stride);
      int ox = 0;
      if (halving && rows == 2) {
        for (; ox < width / 2; ++ox) {
          const float upper = std::max(src[2 * ox], src[2 * ox + 1]);
          const float lower = std::max(src[width + 2 * ox], src[width + 2 * ox + 1]);
          dst[ox] = std::max(upper, lower);
        }
      }
      for (; ox < out_w; ++ox) {
        const int left = ox * stride;
        const int right = std::min(left + kernel, width);
        float best = src[left];
        for (int r = 0; r < rows; ++r) {
          for (int c = left; c < right; ++c) {
            best = std::max(best, src[r * width + c]);
          }
        }
        dst[ox] = best;
      }
    }
  }
}
