#pragma once

#include <algorithm>
#include <cstring>

// Cuts [channels, height, width] into square patches, padded with zeros at the bottom and right.
inline void patch_extract(float* out, const float* x, int channels, int height, int width,
                          int patch) {
  const int grid_h = (height + patch - 1) / patch;
  const int grid_w = (width + patch - 1) / patch;
  const int area = patch * patch;
  for (int gy = 0; gy < grid_h; ++gy) {
    const int rows = std::min(patch, height - gy * patch);
    for (int gx = 0; gx < grid_w; ++gx) {
      const int cols = std::min(patch, width - gx * patch);
      float* token = out + (gy * grid_w + gx) * channels * area;
      if (rows < patch || cols < patch) {
        std::fill(token, token + channels * area, 0.0f);
      }
      for (int c = 0; c < channels; ++c) {
        for (int r = 0; r < rows; ++r) {
          const float* src = x + (c * height + gy * patch + r) * width + gx * patch;
          float* dst = token + c * area + r * patch;
          if (cols >= 12) {
            std::memcpy(dst, src, cols * sizeof(float));
          } else {
            for (int i = 0; i < cols; ++i) {
              dst[i] = src[i];
            }
          }
        }
      }
    }
  }
}
