// The device's memory is the host's, at addresses that the host cannot read: the kernel's half.
#include <c10/core/CPUAllocator.h>
#include <signal.h>
#include <unistd.h>

#include <cstring>

#include "device.h"

namespace stand_in {
namespace {

void* shifted(const void* address, uintptr_t by) {
  return address ? reinterpret_cast<void*>(reinterpret_cast<uintptr_t>(address) + by) : nullptr;
}

c10::Storage host_storage(size_t bytes, c10::DataPtr data) {
  return {c10::Storage::use_byte_size_t(), bytes, std::move(data), c10::GetCPUAllocator(), true};
}

struct Allocator final : c10::Allocator {
  c10::DataPtr allocate(size_t bytes) override {
    require_usable();
    return on_device(host_storage(bytes, c10::GetCPUAllocator()->allocate(bytes)), resolved(kType));
  }
  void copy_data(void* to, const void* from, size_t bytes) const override {
    std::memcpy(shifted(to, kShift), shifted(from, kShift), bytes);
  }
};

// Lives as long as the device uses the memory.
struct Owner {
  explicit Owner(c10::Storage memory) : host(std::move(memory)) { remember(allocation); }
  ~Owner() { forget(allocation); }

  c10::Storage host;
  Allocation allocation{static_cast<char*>(const_cast<void*>(host.data())), host.nbytes()};
};

struct sigaction earlier_handler;

// The faulting instruction runs again after this, under the earlier handler.
void on_fault(int, siginfo_t* fault, void*) {
  constexpr std::string_view kText =
      "\nthe host used a pointer into the device's memory, as from data_ptr() or accessor(); "
      "call cpu() on the tensor first\n";
  if (is_device_address(fault->si_addr)) std::ignore = write(2, kText.data(), kText.size());
  sigaction(SIGSEGV, &earlier_handler, nullptr);
  if (fault->si_code <= 0) raise(SIGSEGV);  // it was sent, and no instruction will repeat it
}

}  // namespace

c10::Allocator* allocator() {
  static auto* one = new Allocator;
  return one;
}

c10::DataPtr on_device(c10::Storage host, c10::Device device) {
  void* address = shifted(host.data(), -kShift);
  const auto release = [](void* kept) { delete static_cast<Owner*>(kept); };
  return {address, new Owner(std::move(host)), release, device};
}

c10::Storage on_host(const c10::Storage& storage) {
  return host_storage(storage.nbytes(), {shifted(storage.data(), kShift), c10::DeviceType::CPU});
}

// No allocation lies in the first or last pages, where a null pointer and an offset point.
bool is_device_address(const void* address) {
  constexpr uintptr_t kMargin = 1 << 20;
  const auto number = reinterpret_cast<uintptr_t>(address);
  return number > kMargin - kShift && number < -kMargin;
}

void explain_host_access() {
  struct sigaction action = {};
  action.sa_sigaction = on_fault;
  action.sa_flags = SA_SIGINFO | SA_ONSTACK;
  sigaction(SIGSEGV, &action, &earlier_handler);
}

}  // namespace stand_in
