// Keeps recurrent layers away from cuDNN, as parity/engine/sides/recurrent.py does in Python.
#pragma once

#include <ATen/record_function.h>

namespace parity {

// While it lives, cuDNN is switched off inside each recurrent operator, and only there.
class NativeRecurrence {
 public:
  NativeRecurrence();
  NativeRecurrence(const NativeRecurrence&) = delete;
  ~NativeRecurrence();

 private:
  at::CallbackHandle callback_;
};

}  // namespace parity
