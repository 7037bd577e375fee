// Knows each live block of the device's memory, and which of its bytes were never written.
#include <ATen/EmptyTensor.h>
#include <torch/library.h>

#include <map>
#include <mutex>

#include "device.h"

namespace stand_in {
namespace {

struct Registry {
  std::mutex lock;
  std::map<const char*, Allocation*> by_start;
  std::map<void*, c10::DataPtr> of_cuda_malloc;
};

// Never destroyed, since tensors may outlive any static object.
Registry& registry() {
  static auto* one = new Registry;
  return *one;
}

Allocation* find(const void* address, size_t margin) {
  const std::lock_guard guard(registry().lock);
  const auto& all = registry().by_start;
  const auto* byte = static_cast<const char*>(address);
  const auto next = all.upper_bound(byte);
  Allocation* nearest = nullptr;
  if (next != all.end() && size_t(next->first - byte) <= margin) {
    nearest = next->second;
    margin = next->first - byte;
  }
  if (next != all.begin()) {
    Allocation* before = std::prev(next)->second;
    if (size_t(byte - before->start) <= before->bytes + margin) nearest = before;
  }
  return nearest;
}

void* allocate(size_t bytes) {
  c10::DataPtr memory = allocator()->allocate(bytes);
  void* address = memory.get();
  const std::lock_guard guard(registry().lock);
  if (address) registry().of_cuda_malloc.emplace(address, std::move(memory));
  return address;
}

bool release(void* memory) {
  std::unique_lock guard(registry().lock);
  const auto released = registry().of_cuda_malloc.extract(memory);
  guard.unlock();  // before the allocation is forgotten
  return !memory || released;
}

void mark(const at::Tensor& tensor, bool is_unwritten) {
  if (!tensor.defined() || tensor.device().type() != kType || !tensor.numel()) return;
  Allocation* allocation = find(on_host(tensor.storage()).data(), 0);
  if (!allocation) return;
  const size_t end = at::detail::computeStorageNbytes(tensor.sizes(), tensor.strides(),
                                                      tensor.itemsize(), tensor.storage_offset());
  allocation->mark(tensor.storage_offset() * tensor.itemsize(), end, is_unwritten);
}

}  // namespace

void remember(Allocation& allocation) {
  const std::lock_guard guard(registry().lock);
  if (allocation.bytes) registry().by_start[allocation.start] = &allocation;
}

void forget(const Allocation& allocation) {
  const std::lock_guard guard(registry().lock);
  const auto found = registry().by_start.find(allocation.start);
  if (found != registry().by_start.end() && found->second == &allocation) {
    registry().by_start.erase(found);
  }
}

void mark_written(const at::Tensor& tensor) { mark(tensor, false); }

void register_poison_mark() {
  auto* library =
      new torch::Library(torch::Library::DEF, "stand_in", std::nullopt, __FILE__, __LINE__);
  library->def("mark_unwritten", [](const at::Tensor& poisoned) { mark(poisoned, true); });
}

}  // namespace stand_in

extern "C" const stand_in::Driver* stand_in_driver() {
  using namespace stand_in;
  static const Driver driver{kShift, find, allocate, release,
                             [](const char* message) { fail_assert(message); }};
  return &driver;
}
