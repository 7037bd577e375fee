// Poisons new memory on an accelerator, whose allocator does not take it from malloc.
// parity/engine/sides/device_poison.py does the same for a port that Python calls.
#pragma once

#include <ATen/record_function.h>

namespace parity {

// While it lives, what `empty` and `resize_` allocate on the case's device is filled with `byte`.
class DevicePoison {
 public:
  explicit DevicePoison(uint8_t byte);
  DevicePoison(const DevicePoison&) = delete;
  ~DevicePoison();

 private:
  at::CallbackHandle callback_;
};

}  // namespace parity
