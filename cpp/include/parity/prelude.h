// What every generated file includes, and what the precompiled header holds.
#ifndef PARITY_PRELUDE_H
#define PARITY_PRELUDE_H

#ifdef PARITY_NO_TORCH
#include <parity/object.h>
#elif defined(PARITY_PART_OF_TORCH)
#include <parity/cuda/torch_part.h>
#else

// Either confines the user's code to torch's stable ABI, and ours needs the rest of torch.
#pragma push_macro("TORCH_TARGET_VERSION")
#pragma push_macro("TORCH_STABLE_ONLY")
#undef TORCH_TARGET_VERSION
#undef TORCH_STABLE_ONLY

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/autocast_mode.h>
#include <c10/util/ScopeExit.h>
#include <parity/aoti.h>
#include <parity/driver.h>
#include <parity/nn_convert.h>
#include <parity/optimizers.h>
#include <parity/port.h>
#include <parity/torchscript.h>
#include <torch/torch.h>

#pragma pop_macro("TORCH_STABLE_ONLY")
#pragma pop_macro("TORCH_TARGET_VERSION")

#include <list>
#include <numeric>
#include <set>
#include <sstream>

// PyTorch's dicts may call this: distinct values, so that a maximum is never tied.
inline torch::Tensor _rand_tensor_non_equal(torch::IntArrayRef sizes) {
  return torch::randperm(c10::multiply_integers(sizes)).reshape(sizes).to(torch::kDouble);
}

namespace parity_cases {
namespace F = torch::nn::functional;
}

#endif
#endif
