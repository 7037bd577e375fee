#include "device_memory.h"

#include <dlfcn.h>
#include <sys/mman.h>

#include <cstring>

#include "watch.h"

namespace parity::emulator {
namespace {

// Arrays at namespace scope are declared before this file's own variables are made.
std::deque<SharedArray>& shared_arrays() {
  static auto* arrays = new std::deque<SharedArray>;
  return *arrays;
}

char* add_shared_array(const char* name, size_t bytes) {
  void* all = mmap(nullptr, 2 * SharedArray::kMargin, PROT_READ | PROT_WRITE,
                   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (all == MAP_FAILED) throw std::bad_alloc();
  madvise(all, 2 * SharedArray::kMargin, MADV_NOHUGEPAGE);
  char* start = static_cast<char*>(all) + SharedArray::kMargin;
  shared_arrays().push_back({name, {start, bytes}});
  return start;
}

// One side of a copy, as the host can use it.
struct Side {
  char* start;
  Allocation* allocation;  // null in the host's memory

  size_t offset() const { return start - allocation->start; }
};

Side side_at(const void* address, size_t bytes, const char* verb, void* instruction) {
  char* const given = static_cast<char*>(const_cast<void*>(address));
  for (char* start : {given + driver().shift, given}) {
    Allocation* allocation = driver().find(start, 0);
    if (!allocation) continue;
    const Side side{start, allocation};
    if (bytes <= allocation->bytes - side.offset()) return side;
    stop_at({"outside",
             std::string("the host ") + verb + " " + where_outside(*allocation, start, bytes) +
                 " device memory of " + count_of(allocation->bytes, "byte"),
             site_of(instruction)});
  }
  return {given, nullptr};
}

}  // namespace

const stand_in::Driver& driver() {
  static const stand_in::Driver* const found = [] {
    void* library = dlopen(stand_in::kLibrary, RTLD_LAZY | RTLD_NOLOAD);
    if (!library) throw std::logic_error("the stand-in device is not loaded");
    return reinterpret_cast<decltype(&stand_in_driver)>(dlsym(library, "stand_in_driver"))();
  }();
  return *found;
}

SharedArray* shared_array_around(const void* address) {
  for (SharedArray& array : shared_arrays()) {
    const size_t offset = static_cast<const char*>(address) - array.memory.start;
    if (offset + SharedArray::kMargin < 2 * SharedArray::kMargin) return &array;
  }
  return nullptr;
}

void* declare_shared(const char* name, size_t bytes) {
  const Unwatched unwatched;
  if (ongoing) current_watch().expect_binding();
  return add_shared_array(name, bytes);
}

void* dynamic_shared() {
  const Unwatched unwatched;
  if (ongoing) current_watch().expect_binding();
  static char* const start = add_shared_array("", 0);
  return start;
}

std::string reason_to_refuse_shared(const Launch& launch, size_t static_bytes) {
  const size_t bytes = launch.dynamic_shared + static_bytes;
  const auto need = [](size_t count, const char* kind, size_t most) {
    return "a block needs " + count_of(count, "byte") + " of " + kind + "shared memory, and gets " +
           std::to_string(most);
  };
  if (static_bytes > kUsualShared) return need(static_bytes, "static ", kUsualShared);
  if (bytes > kMostShared) return need(bytes, "", kMostShared);
  if (bytes <= kUsualShared || launch.dynamic_shared <= launch.allowed_shared) return "";
  return need(bytes, "", kUsualShared) + " unless cudaFuncSetAttribute allows this kernel more";
}

void refuse_launch(const Launch& launch, const std::string& reason) {
  stop_at({"launch", "a GPU refuses this launch of " + std::string(launch.kernel) + ": " + reason,
           launch.site});
}

std::string where_outside(const Allocation& memory, const void* address, size_t size) {
  const ptrdiff_t offset = static_cast<const char*>(address) - memory.start;
  const ptrdiff_t past = offset - static_cast<ptrdiff_t>(memory.bytes);
  const std::string bytes = count_of(size, "byte");
  if (offset < 0) return bytes + " at " + count_of(-offset, "byte") + " before the start of";
  if (past < 0) return bytes + ", of which " + std::to_string(past + size) + " lie past the end of";
  return bytes + (past ? " at " + count_of(past, "byte") : " just") + " past the end of";
}

void* allocate(size_t bytes, bool is_for_host_too) {
  char* const on_device = static_cast<char*>(driver().allocate(bytes));
  if (!on_device) return nullptr;
  char* const on_host = on_device + driver().shift;
  std::memset(on_host, 0xff, bytes);
  // What the host writes there is not seen.
  if (is_for_host_too) return on_host;
  driver().find(on_host, 0)->mark(0, bytes, true);
  return on_device;
}

bool release(void* memory) {
  return driver().release(memory) || driver().release(static_cast<char*>(memory) - driver().shift);
}

void copy(void* to, const void* from, size_t bytes, bool is_to_device, bool is_from_device) {
  if (!bytes) return;
  const Side source = side_at(from, bytes, "reads", __builtin_return_address(0));
  const Side target = side_at(to, bytes, "writes", __builtin_return_address(0));
  if ((is_to_device && !target.allocation) || (is_from_device && !source.allocation)) {
    stop_at({"outside", "the direction of this copy takes the host's memory for the device's",
             site_of(__builtin_return_address(0))});
  }
  std::memmove(target.start, source.start, bytes);
  if (target.allocation) target.allocation->mark(target.offset(), target.offset() + bytes, false);
}

void fill(void* to, int byte, size_t bytes) {
  if (!bytes) return;
  const Side target = side_at(to, bytes, "writes", __builtin_return_address(0));
  std::memset(target.start, byte, bytes);
  if (target.allocation) target.allocation->mark(target.offset(), target.offset() + bytes, false);
}

}  // namespace parity::emulator
