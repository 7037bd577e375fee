#pragma once

#include <complex>
#include <vector>

// One-sided periodogram of each row: a radix-2 FFT for powers of two, a direct sum otherwise.
inline void power_spectrum(float* out, const float* x, int rows, int n) {
  constexpr double kTwoPi = 6.283185307179586;
  const int bins = n / 2 + 1;
  const bool fast = n >= 16 && (n & (n - 1)) == 0;
  std::vector<std::complex<double>> twiddle(n);
  std::vector<std::complex<double>> work(n);
  for (int i = 0; i < n; ++i) {
    twiddle[i] = std::polar(1.0, -kTwoPi * i / n);
  }
  for (int r = 0; r < rows; ++r) {
    const float* src = x + r * n;
    if (fast) {
      for (int i = 0; i < n; ++i) {
        int reversed = 0;
        for (int bit = 1; bit < n; bit *= 2) {
          reversed = 2 * reversed + ((i & bit) != 0);
        }
        work[reversed] = src[i];
      }
      for (int half = 1; half < n; half *= 2) {
        const int step = n / (2 * half);
        for (int start = 0; start < n; start += 2 * half) {
          for (int j = 0; j < half; ++j) {
            const std::complex<double> turned = work[start + half + j] * twiddle[j * step];
            work[start + half + j] = work[start + j] - turned;
            work[start + j] += turned;
          }
        }
      }
    } else {
      for (int k = 0; k < bins; ++k) {
        std::complex<double> acc = 0.0;
        int turn = 0;
        for (int i = 0; i < n; ++i) {
          acc += twiddle[turn] * static_cast<double>(src[i]);
          turn = (turn + k) % n;
        }
        work[k] = acc;
      }
    }
    for (int k = 0; k < bins; ++k) {
      const double sides = (k == 0 || 2 * k == n) ? 1.0 : 2.0;
      out[r * bins + k] = static_cast<float>(sides * std::norm(work[k]) / n);
    }
  }
}
