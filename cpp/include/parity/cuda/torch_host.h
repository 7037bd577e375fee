// torch's guards, streams and checks for CUDA, which a CPU build of torch lacks.
#pragma once

#include <ATen/DeviceGuard.h>
#include <ATen/ceil_div.h>
#include <parity/cuda/runtime.h>

#define C10_CUDA_CHECK(call) \
  TORCH_CHECK((call) == cudaSuccess, "CUDA error: ", #call, " has failed")
#define AT_CUDA_CHECK(call) C10_CUDA_CHECK(call)
#define C10_CUDA_KERNEL_LAUNCH_CHECK() C10_CUDA_CHECK(cudaGetLastError())

namespace c10::cuda {

inline DeviceIndex current_device() {
  return impl::getDeviceGuardImpl(kPrivateUse1)->getDevice().index();
}

inline Device on_stand_in(Device device) {
  TORCH_CHECK(device.is_privateuseone(), "Expected a CUDA device, but got ", device);
  return device;
}

struct CUDAGuard : DeviceGuard {
  explicit CUDAGuard(Device device) : DeviceGuard(on_stand_in(device)) {}
  explicit CUDAGuard(DeviceIndex index) : DeviceGuard(Device(kPrivateUse1, index)) {}
};

struct OptionalCUDAGuard : OptionalDeviceGuard {
  OptionalCUDAGuard() = default;
  explicit OptionalCUDAGuard(std::optional<Device> device) {
    if (device) set_device(*device);
  }
  explicit OptionalCUDAGuard(std::optional<DeviceIndex> index) {
    if (index) set_index(*index);
  }
  void set_device(Device device) { reset_device(on_stand_in(device)); }
  void set_index(DeviceIndex index) { reset_device(Device(kPrivateUse1, index)); }
};

struct CUDAStream {
  cudaStream_t stream() const { return {}; }
  operator cudaStream_t() const { return {}; }
  DeviceIndex device_index() const { return current_device(); }
  void synchronize() const {}
};

struct CUDAStreamGuard {
  explicit CUDAStreamGuard(CUDAStream) {}
};

inline CUDAStream getCurrentCUDAStream(DeviceIndex = -1) { return {}; }
inline CUDAStream getDefaultCUDAStream(DeviceIndex = -1) { return {}; }
inline CUDAStream getStreamFromPool(bool = false, DeviceIndex = -1) { return {}; }
inline void setCurrentCUDAStream(CUDAStream) {}
inline void device_synchronize() {}

}  // namespace c10::cuda

namespace at::cuda {

using namespace c10::cuda;

inline cudaDeviceProp* getCurrentDeviceProperties() {
  static cudaDeviceProp properties;
  return &properties;
}
inline cudaDeviceProp* getDeviceProperties(DeviceIndex) { return getCurrentDeviceProperties(); }
inline int warp_size() { return parity::emulator::kLanes; }

}  // namespace at::cuda
