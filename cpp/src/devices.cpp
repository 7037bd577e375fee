#include "devices.h"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/Context.h>
#include <parity/call.h>

// Null unless the process has loaded the CUDA runtime, which torch and a user's kernels share.
extern "C" {
[[gnu::weak]] int cudaGetLastError();
[[gnu::weak]] const char* cudaGetErrorString(int);
}

namespace parity {
namespace {

at::Device current_device = at::kCPU;

}  // namespace

at::Device device() { return current_device; }

void require_device(std::string_view type, std::string_view model) {
  if (type == c10::DeviceTypeName(current_device.type(), /*lower_case=*/true)) return;
  throw Fault{text_of(model, " runs on ", type, ", and this case on ", current_device.str(),
                      ". Give its Suite devices=\"", type, "\".")};
}

void run_on(at::Device device) { current_device = device; }

void seed_generators(uint64_t seed) {
  at::Generator cpu = at::detail::getDefaultCPUGenerator();
  cpu.set_current_seed(seed);
  if (current_device.is_cpu()) return;
  at::Generator accelerator = at::globalContext().defaultGenerator(current_device);
  accelerator.set_current_seed(seed);
}

void throw_if_a_launch_failed() {
  if (!current_device.is_cuda() || !cudaGetLastError) return;
  if (const int error = cudaGetLastError()) {
    throw std::runtime_error(std::string("a kernel of this call failed: ") +
                             cudaGetErrorString(error));
  }
}

void move_to_plug_in(const at::Tensor& tensor, at::Device device) {
  if (!device.is_privateuseone() || !tensor.defined() || !tensor.is_cpu()) return;
  const at::Tensor moved = tensor.detach().to(device);
  tensor.unsafeGetTensorImpl()->shallow_copy_from(moved.getIntrusivePtr());
}

}  // namespace parity
