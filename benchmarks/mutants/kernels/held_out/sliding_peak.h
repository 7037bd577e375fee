#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

// Largest magnitude in each full window. Wide windows use block prefix and suffix maxima.
inline void sliding_peak(float* out, const float* x, int n, int window) {
  constexpr int kDirect = 6;
  const int count = n - window + 1;
  if (window <= kDirect) {
    for (int i = 0; i < count; ++i) {
      float peak = std::fabs(x[i]);
      for (int k = 1; k < window; ++k) {
        peak = std::max(peak, std::fabs(x[i + k]));
      }
      out[i] = peak;
    }
    return;
  }
  std::vector<float> prefix(n);
  std::vector<float> suffix(n);
  for (int begin = 0; begin < n; begin += window) {
    const int last = std::min(begin + window, n) - 1;
    prefix[begin] = std::fabs(x[begin]);
    for (int i = begin + 1; i <= last; ++i) {
      prefix[i] = std::max(prefix[i - 1], std::fabs(x[i]));
    }
    suffix[last] = std::fabs(x[last]);
    for (int i = last - 1; i >= begin; --i) {
      suffix[i] = std::max(suffix[i + 1], std::fabs(x[i]));
    }
  }
  for (int i = 0; i < count; ++i) {
    out[i] = std::max(suffix[i], prefix[i + window - 1]);
  }
}
