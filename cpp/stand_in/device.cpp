// What torch asks of an accelerator, and the functions that parity/engine/sides/stand_in.py calls.
#include "device.h"

#include <ATen/detail/PrivateUse1HooksInterface.h>
#include <c10/core/CPUAllocator.h>
#include <c10/core/impl/DeviceGuardImplInterface.h>
#include <pthread.h>

#include <atomic>
#include <cstring>

namespace stand_in {
namespace {

thread_local c10::DeviceIndex current = 0;
std::atomic<bool> is_open = false, is_in_bad_fork = false;
std::atomic<const std::string*> failed_assert = nullptr;

void open_device() {
  TORCH_CHECK(!is_in_bad_fork, "Cannot re-initialize the device in a forked subprocess.");
  is_open = true;
}

struct Guard final : c10::impl::DeviceGuardImplInterface {
  c10::DeviceType type() const override { return kType; }
  c10::DeviceIndex deviceCount() const noexcept override { return kDevices; }
  c10::Device getDevice() const override { return {kType, current}; }
  void setDevice(c10::Device device) const override { current = resolved(device).index(); }
  void uncheckedSetDevice(c10::Device device) const noexcept override { current = device.index(); }
  c10::Device exchangeDevice(c10::Device device) const override {
    return {kType, std::exchange(current, resolved(device).index())};
  }

  // Each kernel has ended when it returns, so one stream serves and no event is ever pending.
  c10::Stream getStream(c10::Device device) const override {
    open_device();
    return c10::Stream(c10::Stream::DEFAULT, resolved(device));
  }
  c10::Stream getDefaultStream(c10::Device device) const override { return getStream(device); }
  c10::Stream getNewStream(c10::Device device, int) const override { return getStream(device); }
  c10::Stream exchangeStream(c10::Stream stream) const override { return stream; }
  bool queryStream(const c10::Stream&) const override { return true; }
  void record(void**, const c10::Stream&, c10::DeviceIndex, c10::EventFlag) const override {}
  void block(void*, const c10::Stream&) const override {}
  bool queryEvent(void*) const override { return true; }
  void synchronizeEvent(void*) const override { require_usable(); }
  void synchronizeStream(const c10::Stream&) const override { require_usable(); }
  void synchronizeDevice(c10::DeviceIndex) const override { require_usable(); }
};

struct Hooks final : at::PrivateUse1HooksInterface {
  bool isBuilt() const override { return true; }
  bool isAvailable() const override { return true; }
  bool hasPrimaryContext(c10::DeviceIndex) const override { return is_open; }
  at::Allocator* getPinnedMemoryAllocator() const override { return c10::GetCPUAllocator(); }
  const at::Generator& getDefaultGenerator(c10::DeviceIndex index) const override {
    return default_generator(index);
  }
  at::Generator getNewGenerator(c10::DeviceIndex index) const override {
    return new_generator(index);
  }
  at::Device getDeviceFromPtr(void* data) const override {
    TORCH_CHECK(is_device_address(data), "from_blob was given the host's memory as the device's.");
    return {kType, current};
  }
};

}  // namespace

c10::Device resolved(c10::Device device) {
  TORCH_CHECK(device.index() < kDevices, "There is no device ", device, ".");
  return {kType, device.has_index() ? device.index() : current};
}

void require_usable() {
  open_device();
  TORCH_CHECK(!failed_assert, *failed_assert);
}

void fail_assert(const std::string& message) {
  failed_assert = new std::string("device-side assert triggered in " + message);
  TORCH_CHECK(false, *failed_assert);
}

extern "C" {

// Returns the number of devices.
int stand_in_register() {
  c10::SetAllocator(kType, allocator());
  c10::impl::registerDeviceGuard(kType, new Guard);
  at::RegisterPrivateUse1HooksInterface(new Hooks);
  route_operators();
  register_special_operators();
  register_poison_mark();
  explain_host_access();
  pthread_atfork(nullptr, nullptr, [] { is_in_bad_fork = is_open.load(); });
  return kDevices;
}

// As with CUDA's driver, whichever library has started it.
bool stand_in_is_visible() { return !is_in_bad_fork; }

void stand_in_seed(int index, uint64_t seed) { default_generator(index).set_current_seed(seed); }

// Both take a buffer of the size of the CPU generator's state.
void stand_in_get_state(int index, void* buffer) {
  const at::Tensor state = default_generator(index).get_state();
  std::memcpy(buffer, state.const_data_ptr(), state.nbytes());
}

void stand_in_set_state(int index, const void* buffer) {
  const at::Tensor state = default_generator(index).get_state();
  std::memcpy(state.mutable_data_ptr(), buffer, state.nbytes());
  default_generator(index).set_state(state);
}
}

}  // namespace stand_in
