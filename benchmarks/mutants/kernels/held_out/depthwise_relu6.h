#pragma once

#include <algorithm>

// Depthwise 3x3 convolution with a padding of one and ReLU6, with channels last.
inline void depthwise_relu6(float* out, const float* x, const float* w, const float* bias,
                            int height, int width, int channels, int stride) {
  constexpr int kLanes = 16;
  const int out_h = (height - 1) / stride + 1;
  const int out_w = (width - 1) / stride + 1;
  for (int oy = 0; oy < out_h; ++oy) {
    const int top = oy * stride - 1;
    const int ky0 = top < 0 ? 1 : 0;
    const int ky1 = std::min(3, height - top);
    for (int ox = 0; ox < out_w; ++ox) {
      const int left = ox * stride - 1;
      const int kx0 = left < 0 ? 1 : 0;
      const int kx1 = std::min(3, width - left);
      float* dst = out + (oy * out_w + ox) * channels;
      for (int c0 = 0; c0 < channels; c0 += kLanes) {
        const int live = std::min(kLanes, channels - c0);
        float acc[kLanes];
        for (int l = 0; l < live; ++l) {
          acc[l] = bias[c0 + l];
        }
        for (int ky = ky0; ky < ky1; ++ky) {
          for (int kx = kx0; kx < kx1; ++kx) {
            const float* src = x + ((top + ky) * width + left + kx) * channels + c0;
            const float* tap = w + (ky * 3 + kx) * channels + c0;
            for (int l = 0; l < live; ++l) {
              acc[l] += src[l] * tap[l];
            }
          }
        }
        for (int l = 0; l < live; ++l) {
          dst[c0 + l] = std::min(std::max(acc[l], 0.0f), 6.0f);
        }
      }
    }
  }
}
