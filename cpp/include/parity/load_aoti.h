// For an entry that loads a .pt2 file. It follows the user's code, which may keep to the stable ABI.
#pragma once

#undef TORCH_TARGET_VERSION
#undef TORCH_STABLE_ONLY
#include <torch/csrc/inductor/aoti_package/model_package_loader.h>
