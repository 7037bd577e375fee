// The stand-in device: an accelerator with the host's memory and the CPU's kernels.
#pragma once

#include <ATen/core/Generator.h>
#include <ATen/core/Tensor.h>
#include <c10/core/Storage.h>

#include "driver.h"

namespace stand_in {

constexpr auto kType = c10::DeviceType::PrivateUse1;
constexpr c10::DeviceIndex kDevices = 2;
// The end of a program's own addresses. The device's memory lies that far below the host's.
#ifdef __x86_64__
constexpr uintptr_t kShift = uintptr_t{1} << 47;
#else
constexpr uintptr_t kShift = uintptr_t{1} << 48;
#endif

// With its index, which is the current one where `device` has none.
c10::Device resolved(c10::Device device);

// Throws in a fork of a process that has used the device, and after an assert.
void require_usable();
[[noreturn]] void fail_assert(const std::string& message);

// memory.cpp: the same bytes, as the device or the CPU's kernels address them.
c10::Allocator* allocator();
c10::DataPtr on_device(c10::Storage host, c10::Device device);
c10::Storage on_host(const c10::Storage& storage);
bool is_device_address(const void* address);
void explain_host_access();

// allocations.cpp
void remember(Allocation& allocation);
void forget(const Allocation& allocation);
void mark_written(const at::Tensor& tensor);
// Whoever poisons new memory then calls stand_in::mark_unwritten on it.
void register_poison_mark();

// generator.cpp
at::Generator new_generator(c10::DeviceIndex index);
at::Generator& default_generator(c10::DeviceIndex index);
// Called twice, around a CPU kernel that is to draw the device's numbers.
void swap_with_cpu(at::Generator generator);

// operators.cpp and special_operators.cpp
void route_operators();
void register_special_operators();

}  // namespace stand_in
