#pragma once

#include <parity/tap.h>

#include <algorithm>
#include <cassert>
#include <cmath>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace raw {

inline void scale(float* out, const float* x, int n, int extra = 0) {
  for (int i = 0; i < n + extra; ++i) out[i] = 2 * x[i % n];
}

inline void early(float* out, const float* x, int n) {
  scale(out, x, n);
  out[-1] += 1;
}

inline void copy(float* out, const float* x, int n, int extra = 0) {
  for (int i = 0; i < n + extra; ++i) out[i] = x[i];
}

inline void asserted(float* out, const float* x, int n, bool is_in_time) {
  assert(!is_in_time || n % 4 == 0);
  scale(out, x, n / 4 * 4);
  assert(n % 4 == 0);
}

inline void whole_blocks(float* out, const float* x, int n) { scale(out, x, n / 4 * 4); }

inline void softmax(std::span<float> x, bool is_stable) {
  float top = 0, total = 0;
  if (is_stable && !x.empty()) top = *std::ranges::max_element(x);
  for (float& value : x) total += value = std::exp(value - top);
  for (float& value : x) value /= total;
}

inline void bounds(std::span<const double> x, double& least, double& most) {
  least = std::ranges::min(x), most = std::ranges::max(x);
}

inline void emphasize(const std::vector<float>& audio, std::vector<float>& out) {
  out = audio;
  for (size_t i = 1; i < audio.size(); ++i) out[i] -= 0.97f * audio[i - 1];
}

inline void negate(std::vector<int32_t>& values) {
  for (auto& value : values) value = -value;
}

inline std::string flipped(std::string bytes) {
  for (char& byte : bytes) byte = ~byte;
  return bytes;
}

inline int checksum(const uint8_t* bytes, size_t count) {
  int sum = 0;
  while (count--) sum += *bytes++;
  return sum;
}

inline void tapped(float* x, int n) {
  for (int i = 0; i < n; ++i) x[i] = std::exp(x[i]) + 2;
  parity_tap(x, n);
  for (int i = 0; i < n; ++i) x[i] = std::tanh(std::log(x[i]));
}

inline float unset(const float* x, int n) {
  float* total = new float[64];
  for (int i = 0; i < n; ++i) total[32] += x[i];
  return total[32];
}

inline int doubled(int n) { return n * 2; }

struct Detection {
  std::vector<int> boxes;
  double seconds;
};

struct Smoother {
  float last = 0;
  void step(float* x, int n) {
    for (int i = 0; i < n; ++i) x[i] = last = 0.5f * last + x[i];
  }
};

}  // namespace raw
