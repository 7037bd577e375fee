// As much of torch/extension.h as a source needs. g++ takes four times as long with all of it, even
// when it is precompiled. parity/build/compiler/emulation.py chooses the part.
#pragma once

#pragma push_macro("TORCH_TARGET_VERSION")
#pragma push_macro("TORCH_STABLE_ONLY")
#undef TORCH_TARGET_VERSION
#undef TORCH_STABLE_ONLY

#include <torch/types.h>
#include <torch/version.h>

#include <iostream>

#if PARITY_PART_OF_TORCH >= 2
#include <torch/csrc/Exceptions.h>
#include <torch/csrc/utils/pybind.h>
#endif

#if PARITY_PART_OF_TORCH >= 3
#include <torch/extension.h>
#endif

#pragma pop_macro("TORCH_STABLE_ONLY")
#pragma pop_macro("TORCH_TARGET_VERSION")
