#pragma once

#include <cstdint>

namespace port {

// The smallest size, from `size` on, that splits into whole multiples on every rank.
inline int64_t padded_vocabulary(int64_t size, int64_t multiple, int64_t ranks = 1) {
  const int64_t step = multiple * ranks;
  return (size + step - 1) / step * step;
}

}  // namespace port
