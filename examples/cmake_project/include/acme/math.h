#pragma once

#include <acme/config.h>

#include <cstddef>

namespace acme {

float inverse_rms(const float* row, std::size_t width, double epsilon = ACME_EPSILON);

}  // namespace acme
