#pragma once

#include <algorithm>

inline float unit_clamp(float v) {
  return std::min(std::max(v, 0.0f), 1.0f);
}

inline void store_rgb(float* pixel, float luma, float red, float green, float blue) {
  pixel[0] = unit_clamp(luma + red);
  pixel[1] = unit_clamp(luma + green);
  pixel[2] = unit_clamp(luma + blue);
}

// Full-range BT.601, with one interleaved chroma pair to each 2x2 block of luma.
inline void yuv420_to_rgb(float* out, const float* luma, const float* chroma, int height,
                          int width) {
  const int chroma_w = (width + 1) / 2;
  for (int y = 0; y < height; y += 2) {
    const float* uv = chroma + y / 2 * chroma_w * 2;
    const bool two_rows = y + 1 < height;
    for (int c = 0; c < width; c += 2) {
      const float u = uv[c] - 0.5f;
      const float v = uv[c + 1] - 0.5f;
      const float red = 1.402f * v;
      const float green = -0.344136f * u - 0.714136f * v;
      const float blue = 1.772f * u;
      const bool two_columns = c + 1 < width;
      const int upper = y * width + c;
      store_rgb(out + 3 * upper, luma[upper], red, green, blue);
      if (two_columns) {
        store_rgb(out + 3 * (upper + 1), luma[upper + 1], red, green, blue);
      }
      if (two_rows) {
        const int lower = upper + width;
        store_rgb(out + 3 * lower, luma[lower], red, green, blue);
        if (two_columns) {
          store_rgb(out + 3 * (lower + 1), luma[lower + 1], red, green, blue);
        }
      }
    }
  }
}
