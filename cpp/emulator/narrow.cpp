// Converts floats of 16 bits, with no help from the processor or the compiler.
#include <parity/cuda/emulator.h>

#include <algorithm>
#include <cmath>

namespace parity::emulator {

uint16_t narrowed(double value, int exponent_bits) {
  const int fraction_bits = 15 - exponent_bits, bias = (1 << (exponent_bits - 1)) - 1;
  const int sign = std::signbit(value) ? 0x8000 : 0, infinity = (2 * bias + 1) << fraction_bits;
  if (std::isnan(value)) return 0x7fff;
  if (std::isinf(value)) return sign | infinity;
  const int exponent = value ? std::max(std::ilogb(value), 1 - bias) : 1 - bias;
  // With its leading 1, which adds to the exponent's field. So does a fraction that rounds up.
  const auto significand =
      static_cast<int>(std::rint(std::ldexp(std::abs(value), fraction_bits - exponent)));
  return sign | std::min(((exponent + bias - 1) << fraction_bits) + significand, infinity);
}

float widened(uint16_t bits, int exponent_bits) {
  const int fraction_bits = 15 - exponent_bits, bias = (1 << (exponent_bits - 1)) - 1;
  const int field = (bits & 0x7fff) >> fraction_bits, fraction = bits & ((1 << fraction_bits) - 1);
  const float sign = bits & 0x8000 ? -1 : 1;
  if (field == 2 * bias + 1) return fraction ? NAN : sign * INFINITY;
  const int significand = field ? fraction | 1 << fraction_bits : fraction;
  return sign *
         std::ldexp(static_cast<float>(significand), std::max(field, 1) - bias - fraction_bits);
}

}  // namespace parity::emulator
