// The rounding budget of parity/judge/budget.py. tests/test_comparers.py holds the two to one rule.
#pragma once

#include <algorithm>
#include <optional>

#include "numbers.h"

namespace parity::replay {

// One flag for each element, eight to a byte. Without bytes, none is set.
struct Flags {
  std::string_view bytes;
  bool operator[](size_t index) const { return index / 8 < bytes.size() && (bytes[index / 8] >> index % 8 & 1); }
};

struct Pooling {
  size_t width;  // of a row
  double reach;  // no element gets more than so many times its own noise
  double floor;
  double most;   // nor more than this, beyond the short reach
};

struct Allowance {
  std::optional<Numbers> noise;  // without it, the values must be equal
  std::optional<Numbers> limits;  // that no error may pass, whatever the noise is
  long double worst = 1;         // the limit on any one error, in units of its noise
  std::optional<size_t> moved;   // how many elements rounding moves, if their spread is limited
  Flags moves;                   // which, unless that is all or none
  Flags unstable;                // finite in some of Python's runs only
  std::optional<Pooling> pooling;
  size_t part = SIZE_MAX;  // so many elements are judged together
};

struct Usage {
  long double budgets = 0;  // above 1, the values differ
  size_t unequal = 0, beyond = 0, worst_place = 0;
};

// The lower median of the positive values among `count` that lie `stride` apart, or of about
// `sampled` of them. It is `otherwise` if there are fewer than `fewest`.
inline double median_of(const double* first, size_t count, size_t stride, size_t sampled, size_t fewest,
                        double otherwise) {
  std::vector<double> sample;
  for (size_t at = 0, step = std::max<size_t>(1, count / sampled) | 1; at < count; at += step) {
    if (first[at * stride] > 0) sample.push_back(first[at * stride]);
  }
  if (sample.size() < fewest) return otherwise;
  const auto middle = sample.begin() + (std::ssize(sample) - 1) / 2;
  std::nth_element(sample.begin(), middle, sample.end());
  return *middle;
}

// Gives each element at least the noise that its neighbours show. Only those that move or differ
// count, so this cannot be done before C++ has run.
inline void pool(std::vector<double>& noise, const std::vector<char>& is_live, const Pooling& pooling) {
  constexpr size_t kSampled = 4096, kSampledInALine = 48, kShortestLine = 8;
  constexpr double kLineMargin = 4, kShortReach = 16;
  const size_t count = noise.size(), width = pooling.width;
  std::vector<double> live(count), positive, of_rows, of_columns;
  for (size_t at = 0; at < count; ++at) {
    if (is_live[at] && noise[at] > 0) positive.push_back(live[at] = noise[at]);
  }
  const double of_all = median_of(positive.data(), positive.size(), 1, kSampled, 1, 0);
  const bool has_lines = 1 < width && width < count && count % width == 0;
  if (has_lines) {
    const auto of_line = [&](size_t first, size_t length, size_t stride) {
      return kLineMargin * median_of(&live[first], length, stride, kSampledInALine, kShortestLine, INFINITY);
    };
    for (size_t first = 0; first < count; first += width) of_rows.push_back(of_line(first, width, 1));
    for (size_t first = 0; first < width; ++first) of_columns.push_back(of_line(first, count / width, width));
  }
  for (size_t at = 0; at < count; ++at) {
    const double least = has_lines ? std::min({of_all, of_rows[at / width], of_columns[at % width]}) : of_all;
    const double own = noise[at];
    const double most = std::max(pooling.most, kShortReach * own);
    noise[at] = std::max(std::clamp(least, own, own > 0 ? std::min(most, pooling.reach * own) : most), pooling.floor);
  }
}

inline long double largest_finite(const Numbers& numbers) {
  long double largest = 0;
  for (size_t at = 0; at < numbers.size(); ++at) {
    if (const long double size = std::abs(numbers[at]); std::isfinite(size)) largest = std::max(largest, size);
  }
  return largest;
}

// There is a limit on the worst error, and one on their spread.
inline Usage usage_of(const Numbers& python, const Numbers& cpp, const Allowance& allowance) {
  Usage usage;
  std::pair<long double, long double> worst{0, -1};  // in units of the noise, and as it is
  std::optional<long double> largest;
  for (size_t first = 0, count = 0; first < python.size(); first += count) {
    count = std::min(allowance.part, python.size() - first);
    std::vector<long double> errors(count);
    std::vector<double> noise(count);
    std::vector<char> is_live(count);
    for (size_t at = 0; at < count; ++at) {
      const size_t index = first + at;
      errors[at] = error_between(python[index], cpp[index]);
      is_live[at] = errors[at] > 0 || allowance.moves[index] || allowance.moved == python.size();
      if (allowance.noise) noise[at] = (*allowance.noise)[index].real();
      // An older file has infinity in the place of an unstable element's noise.
      const bool is_unmeasured = allowance.moved && std::isinf(noise[at]);
      if (is_unmeasured) {
        if (!largest) largest = largest_finite(python);
        noise[at] = *largest / allowance.worst;
      }
      if (std::isinf(errors[at]) && (is_unmeasured || allowance.unstable[index])) errors[at] = 0;
    }
    if (allowance.pooling) pool(noise, is_live, *allowance.pooling);

    long double squares = 0;
    for (size_t at = 0; at < count; ++at) {
      if (!errors[at]) continue;
      const bool is_beyond = allowance.limits && errors[at] > (*allowance.limits)[first + at].real();
      const long double units = is_beyond || std::isinf(errors[at]) || !noise[at] ? INFINITY : errors[at] / noise[at];
      ++usage.unequal;
      if (units > allowance.worst) ++usage.beyond;
      squares += units * units;
      if (std::pair(units, errors[at]) > worst) worst = {units, errors[at]}, usage.worst_place = first + at;
    }
    if (allowance.moved && squares) {
      size_t live = std::ranges::count(is_live, 1);
      // An older file tells how many elements move, but not which.
      if (allowance.moves.bytes.empty() && count == python.size()) live = std::max(live, *allowance.moved);
      usage.budgets = std::max(usage.budgets, std::sqrt(squares / live) / (2 + 2.5L / std::sqrt(live)));
    }
  }
  usage.budgets = std::max(usage.budgets, worst.first / allowance.worst);
  return usage;
}

}  // namespace parity::replay
