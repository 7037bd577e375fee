// In a CPU build of torch, a tensor that is asked for on "cuda" is made on the stand-in.
#include <ATen/core/dispatch/Dispatcher.h>
#include <c10/core/impl/DeviceGuardImplInterface.h>
#include <torch/library.h>

#include "device.h"

namespace stand_in {
namespace {

void make_on_stand_in(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  const auto count = static_cast<ptrdiff_t>(op.schema().arguments().size());
  for (auto argument = stack->end() - count; argument != stack->end(); ++argument) {
    if (!argument->isDevice() || !argument->toDevice().is_cuda()) continue;
    *argument = c10::Device(kType, argument->toDevice().index());
  }
  op.redispatchBoxed(c10::DispatchKeySet(c10::DispatchKey::PrivateUse1), stack);
}

// torch selects the device before it makes the tensor. No tensor is ever on it.
struct CudaGuard final : c10::impl::NoOpDeviceGuardImpl<c10::kCUDA> {
  c10::Device getDevice() const override { return {c10::kCUDA, resolved(kType).index()}; }
  c10::DeviceIndex deviceCount() const noexcept override { return 0; }
};

}  // namespace

// Returns whether CUDA's place was free.
extern "C" bool stand_in_answer_to_cuda() {
  if (c10::impl::hasDeviceGuardImpl(c10::kCUDA)) return false;
  c10::impl::registerDeviceGuard(c10::kCUDA, new CudaGuard);
  auto* library =
      new torch::Library(torch::Library::IMPL, "_", c10::DispatchKey::CUDA, __FILE__, __LINE__);
  library->fallback(torch::CppFunction::makeFromBoxedFunction<&make_on_stand_in>());
  return true;
}

}  // namespace stand_in
