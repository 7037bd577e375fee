#include <acme/math.h>

#include <cmath>

float acme::inverse_rms(const float* row, std::size_t width, double epsilon) {
  double squares = 0;
  for (std::size_t i = 0; i < width; ++i) squares += row[i] * row[i];
  return 1 / std::sqrt(squares / width + epsilon);
}
