#pragma once

#include <cmath>
#include <vector>

// WRONG: the last sample's weight is 0.8 in the original.
inline std::vector<float> filtered(const std::vector<float>& x) {
  std::vector<float> y(x.size() - 1);
  for (size_t at = 0; at < y.size(); ++at) y[at] = x[at + 1] - 0.9f * x[at];
  for (float& value : y) value = std::tanh(value);
  return y;
}

// WRONG: it decays by 0.8 in the original, which loops over the samples.
inline std::vector<float> smoothed(const std::vector<float>& x) {
  std::vector<float> y(x.size());
  float state = 0;
  for (size_t at = 0; at < x.size(); ++at) y[at] = state = 0.9f * state + x[at];
  return y;
}
