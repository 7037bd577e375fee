#pragma once

// Rotates the first 2 * pairs features of each head and moves the heads in front of the tokens.
inline void partial_rotary(float* out, const float* x, const float* cosines, const float* sines,
                           int tokens, int heads, int dim, int pairs, int offset) {
  for (int t = 0; t < tokens; ++t) {
    const float* c = cosines + (offset + t) * pairs;
    const float* s = sines + (offset + t) * pairs;
    for (int h = 0; h < heads; ++h) {
      const float* low = x + (t * heads + h) * dim;
      const float* high = low + pairs;
      float* dst = out + (h * tokens + t) * dim;
      int i = 0;
      for (; i + 2 <= pairs; i += 2) {
        dst[i] = low[i] * c[i] - high[i] * s[i];
        dst[i + 1] = low[i + 1] * c[i + 1] - high[i + 1] * s[i + 1];
        dst[pairs + i] = high[i] * c[i] + low[i] * s[i];
        dst[pairs + i + 1] = high[i + 1] * c[i + 1] + low[i + 1] * s[i + 1];
      }
      if (i < pairs) {
        dst[i] = low[i] * c[i] - high[i] * s[i];
        dst[pairs + i] = high[i] * c[i] + low[i] * s[i];
      }
      for (int d = 2 * pairs; d < dim; ++d) {
        dst[d] = low[d];
      }
    }
  }
}
