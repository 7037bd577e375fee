// For an entry that loads TorchScript. It follows the user's code, which may keep to the stable ABI.
#pragma once

#undef TORCH_TARGET_VERSION
#undef TORCH_STABLE_ONLY
#include <torch/csrc/jit/serialization/import.h>
