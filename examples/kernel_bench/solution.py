"""A solution in KernelBench's form: `ModelNew` calls a kernel that `load_inline` builds."""

import torch
from torch import nn
from torch.utils.cpp_extension import load_inline

SOURCE = """
__global__ void rmsnorm_kernel(const float* x, const float* gain, float* y, int width) {
  x += blockIdx.x * width;
  y += blockIdx.x * width;
  float sum = 0;
  for (int i = threadIdx.x; i < width; i += warpSize) sum += x[i] * x[i];
  for (int by = warpSize / 2; by > 0; by /= 2) sum += __shfl_xor_sync(0xffffffff, sum, by);
  const float scale = rsqrtf(sum / width + 1e-5f);
  for (int i = threadIdx.x; i < width; i += warpSize) y[i] = x[i] * scale * gain[i];
}

torch::Tensor rmsnorm(torch::Tensor x, torch::Tensor gain) {
  TORCH_CHECK(x.is_cuda() && x.size(-1) == gain.numel());
  x = x.contiguous();
  torch::Tensor y = torch::empty_like(x);
  if (y.numel() == 0) return y;
  const int width = gain.numel(), rows = x.numel() / width;
  rmsnorm_kernel<<<rows, 32>>>(
      x.data_ptr<float>(), gain.data_ptr<float>(), y.data_ptr<float>(), width);
  return y;
}
"""
extension = load_inline(
    "rmsnorm",
    cpp_sources="torch::Tensor rmsnorm(torch::Tensor x, torch::Tensor gain);",
    cuda_sources=SOURCE,
    functions=["rmsnorm"],
)


class ModelNew(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.gain = nn.Parameter(torch.ones(width))

    def forward(self, x):
        return extension.rmsnorm(x, self.gain)
