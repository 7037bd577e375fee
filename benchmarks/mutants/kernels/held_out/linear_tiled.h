#pragma once

#include <algorithm>
#include <vector>

// out = x * w^T + bias, with w packed into zero-padded panels.
inline void linear_tiled(float* out, const float* x, const float* w, const float* bias, int rows,
                         int cols, int depth) {
  constexpr int kRows = 4;
  constexpr int kCols = 8;
  constexpr int kDepth = 64;
  float panel[kDepth][kCols];
  std::vector<float> partial(rows * kCols);
  for (int j0 = 0; j0 < cols; j0 += kCols) {
    const int nj = std::min(kCols, cols - j0);
    for (int k0 = 0; k0 < depth; k0 += kDepth) {
      const int nk = std::min(kDepth, depth - k0);
      for (int k = 0; k < nk; ++k) {
        for (int j = 0; j < kCols; ++j) {
          panel[k][j] = j < nj ? w[(j0 + j) * depth + k0 + k] : 0.0f;
        }
      }
      for (int i0 = 0; i0 < rows; i0 += kRows) {
        const int ni = std::min(kRows, rows - i0);
        float acc[kRows][kCols] = {};
        for (int k = 0; k < nk; ++k) {
          for (int i = 0; i < ni; ++i) {
            const float a = x[(i0 + i) * depth + k0 + k];
            for (int j = 0; j < kCols; ++j) {
              acc[i][j] += a * panel[k][j];
            }
          }
        }
        for (int i = 0; i < ni; ++i) {
          float* dst = partial.data() + (i0 + i) * kCols;
          for (int j = 0; j < nj; ++j) {
            const float base = k0 == 0 ? bias[j0 + j] : dst[j];
            dst[j] = base + acc[i][j];
          }
        }
      }
    }
    for (int i = 0; i < rows; ++i) {
      std::copy_n(partial.data() + i * kCols, nj, out + i * cols + j0);
    }
  }
}
