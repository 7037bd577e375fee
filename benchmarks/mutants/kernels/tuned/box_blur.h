#pragma once

#include <algorithm>
#include <vector>

// Mean over a square of side 2 * radius + 1 with replicated edges, by running sums.
inline void box_blur(float* out, const float* x, int height, int width, int radius) {
  const int side = 2 * radius + 1;
  const double norm = 1.0 / (side * side);
  std::vector<double> columns(width, 0.0);
  for (int dy = -radius; dy <= radius; ++dy) {
    const float* row = x + std::clamp(dy, 0, height - 1) * width;
    for (int c = 0; c < width; ++c) {
      columns[c] += row[c];
    }
  }
  for (int y = 0; y < height; ++y) {
    double sum = columns[0] * (radius + 1);
    for (int dx = 1; dx <= radius; ++dx) {
      sum += columns[std::min(dx, width - 1)];
    }
    for (int c = 0; c < width; ++c) {
      out[y * width + c] = static_cast<float>(sum * norm);
      sum += columns[std::min(c + radius + 1, width - 1)];
      sum -= columns[std::max(c - radius, 0)];
    }
    const float* entering = x + std::min(y + radius + 1, height - 1) * width;
    const float* leaving = x + std::max(y - radius, 0) * width;
    for (int c = 0; c < width; ++c) {
      columns[c] += static_cast<double>(entering[c]) - leaving[c];
    }
  }
}
