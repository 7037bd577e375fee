#pragma once

#include <algorithm>

// Strided, dilated convolution with zero padding. Each tap visits only the outputs it reaches.
inline void dilated_conv1d(float* out, const float* x, const float* w, const float* bias, int c_in,
                           int c_out, int length, int taps, int stride, int dilation, int pad) {
  constexpr int kTile = 48;
  const int steps = (length + 2 * pad - dilation * (taps - 1) - 1) / stride + 1;
  float acc[kTile];
  for (int o = 0; o < c_out; ++o) {
    for (int t0 = 0; t0 < steps; t0 += kTile) {
      const int t1 = std::min(t0 + kTile, steps);
      std::fill(acc, acc + kTile, bias[o]);
      for (int k = 0; k < taps; ++k) {
        const int shift = k * dilation - pad;
        const int reached = shift < 0 ? (stride - 1 - shift) / stride : 0;
        const int begin = std::max(t0, reached);
        const int end = std::min(t1, (length - shift + stride - 1) / stride);
        for (int c = 0; c < c_in; ++c) {
          const float weight = w[(o * c_in + c) * taps + k];
          const float* src = x + c * length;
          if (stride == 1) {
            for (int t = begin; t < end; ++t) {
              acc[t - t0] += weight * src[t + shift];
            }
          } else {
            for (int t = begin; t < end; ++t) {
              acc[t - t0] += weight * src[t * stride + shift];
            }
          }
        }
      }
      std::copy(acc, acc + (t1 - t0), out + o * steps + t0);
    }
  }
}
