#pragma once

#include <algorithm>
#include <vector>

struct ResizeTap {
  int low;
  int high;
  float weight;
};

inline ResizeTap resize_tap(int index, int from, int to) {
  const double position = std::max(0.0, (index + 0.5) * from / to - 0.5);
  const int low = static_cast<int>(position);
  return {low, std::min(low + 1, from - 1), static_cast<float>(position - low)};
}

// Bilinear resizing with half-pixel centres. The last two stretched rows are cached.
inline void resize_bilinear(float* out, const float* x, int planes, int height, int width,
                            int out_h, int out_w) {
  if (height == out_h && width == out_w) {
    std::copy(x, x + planes * height * width, out);
    return;
  }
  std::vector<ResizeTap> columns(out_w);
  for (int ox = 0; ox < out_w; ++ox) {
    columns[ox] = resize_tap(ox, width, out_w);
  }
  std::vector<float> cache(2 * out_w);
  for (int p = 0; p < planes; ++p) {
    int cached[2] = {-1, -1};
    for (int oy = 0; oy < out_h; ++oy) {
      const ResizeTap row = resize_tap(oy, height, out_h);
      for (int y = row.low; y <= row.high; ++y) {
        const int slot = y & 1;
        if (cached[slot] == y) {
          continue;
        }
        const float* src = x + (p * height + y) * width;
        for (int ox = 0; ox < out_w; ++ox) {
          const ResizeTap& tap = columns[ox];
          cache[slot * out_w + ox] = src[tap.low] + tap.weight * (src[tap.high] - src[tap.low]);
        }
        cached[slot] = y;
      }
      const float* upper = cache.data() + (row.low & 1) * out_w;
      const float* lower = cache.data() + (row.high & 1) * out_w;
      float* dst = out + (p * out_h + oy) * out_w;
      for (int ox = 0; ox < out_w; ++ox) {
        dst[ox] = upper[ox] + row.weight * (lower[ox] - upper[ox]);
      }
    }
  }
}
