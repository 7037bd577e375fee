#pragma once

#include <algorithm>
#include <cstdint>

// Matrix times vector with 4-bit weights: low nibble first, zero point 8, a scale per 32 columns.
inline void int4_matvec(float* out, const std::uint8_t* packed, const float* scales, const float* x,
                        int rows, int cols) {
  constexpr int kGroup = 32;
  const int row_bytes = (cols + 1) / 2;
  const int groups = (cols + kGroup - 1) / kGroup;
  for (int r = 0; r < rows; ++r) {
    const std::uint8_t* row = packed + r * row_bytes;
    float total = 0.0f;
    for (int g = 0; g < groups; ++g) {
      const int end = std::min((g + 1) * kGroup, cols);
      float low = 0.0f;
      float high = 0.0f;
      int c = g * kGroup;
      for (; c + 1 < end; c += 2) {
        const int byte = row[c / 2];
        low += ((byte & 15) - 8) * x[c];
        high += ((byte >> 4) - 8) * x[c + 1];
      }
      if (c < end) {
        low += ((row[c / 2] & 15) - 8) * x[c];
      }
      total += scales[r * groups + g] * (low + high);
    }
    out[r] = total;
  }
}
