#pragma once

#include <algorithm>
#include <cmath>

inline int mirror_index(int i, int size) {
  if (size == 1) {
    return 0;
  }
  if (i < 0) {
    return -i;
  }
  return i < size ? i : 2 * size - 2 - i;
}

// Sobel gradient magnitude with mirrored borders. Input rows are `pitch` floats apart.
inline void sobel_magnitude(float* out, const float* x, int height, int width, int pitch) {
  constexpr int kStrip = 40;
  float smooth[kStrip + 2];
  float slope[kStrip + 2];
  for (int y = 0; y < height; ++y) {
    const float* above = x + mirror_index(y - 1, height) * pitch;
    const float* middle = x + y * pitch;
    const float* below = x + mirror_index(y + 1, height) * pitch;
    for (int left = 0; left < width; left += kStrip) {
      const int count = std::min(kStrip, width - left);
      const bool interior = left > 0 && left + count < width;
      for (int i = 0; i < count + 2; ++i) {
        const int c = interior ? left + i - 1 : mirror_index(left + i - 1, width);
        smooth[i] = above[c] + 2.0f * middle[c] + below[c];
        slope[i] = below[c] - above[c];
      }
      for (int i = 0; i < count; ++i) {
        const float gx = smooth[i + 2] - smooth[i];
        const float gy = slope[i] + 2.0f * slope[i + 1] + slope[i + 2];
        out[y * width + left + i] = std::sqrt(gx * gx + gy * gy);
      }
    }
  }
}
