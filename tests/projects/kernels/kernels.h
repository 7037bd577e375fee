#pragma once

#include <ATen/core/Tensor.h>

// With more than 1024 threads, the launch fails.
at::Tensor doubled(const at::Tensor& x, int threads);
