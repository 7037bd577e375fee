// Loops as people write them. Each `fault` picks one wrong line, which a comment names.
#pragma once
#include <parity/tap.h>

#include <atomic>
#include <cmath>
#include <cstdlib>
#include <map>
#include <string>
#include <thread>
#include <vector>

using Floats = std::vector<float>;
using Fault = const std::string&;

// In tiles of 4 by 4, with sums that grow in memory.
inline Floats product(const Floats& a, const Floats& b, int n, int stride) {
  Floats c(n * n);
  for (int tile = 0; tile < n * n / 16; ++tile) {
    for (int k = 0; k < n; ++k) {
      for (int at = 0; at < 16; ++at) {
        const int i = tile / (n / 4) * 4 + at / 4, j = tile % (n / 4) * 4 + at % 4;
        c[i * n + j] += a[i * n + k] * (stride == 1 ? b[k * n + j] : b[j * n + k]);  // transposed
      }
    }
  }
  return c;
}

inline Floats tiled(const Floats& a, const Floats& b, const Floats& c, Fault fault) {
  Floats hidden = product(a, b, 8, 1);
  for (float& value : hidden) {
    if (value < 0) {
      value *= fault == "slope" ? 0.2f : 0.1f;  // slope
    } else {
      value *= 1;
    }
  }
  Floats mixed = product(hidden, c, 8, fault == "transposed" ? 8 : 1), result;  // its caller
  for (float value : mixed) result.push_back(std::tanh(value / (fault == "pushed" ? 4 : 8)));  // pushed
  return result;
}

// Its last store is to memory that is freed at once, on a thread of its own.
inline std::vector<double> in_doubles(const std::vector<double>& x) {
  std::vector<double> result(x.size());
  std::atomic<size_t> next = 0;
  std::thread([&] {
    for (size_t i; (i = next++) < x.size();) result[i] = std::exp(x[i]) + 3;  // doubles
    double* large = static_cast<double*>(std::malloc(1 << 26));
    large[1 << 20] = 1;
    std::free(large);
  }).join();
  for (double& value : result) value = std::sqrt(value);
  return result;
}

inline Floats tapped_rows(const Floats& x) {
  Floats sum(6), row(6);
  for (size_t at = 0; at < x.size(); at += 6) {
    for (int i = 0; i < 6; ++i) row[i] = std::tanh(x[at + i]);
    parity_tap(row.data(), 6);
    for (int i = 0; i < 6; ++i) sum[i] = 0.9f * sum[i] + row[i];
    parity_tap(sum.data(), 6);  // tapped
  }
  for (float& value : sum) value = std::sin(value);
  parity_tap(sum.data(), 6);
  return sum;
}

inline Floats too_many(Floats x) {
  for (int turn = 0; turn < 1 << 19; ++turn) {
    for (float& value : x) value = 0.5f;
  }
  return x;
}
