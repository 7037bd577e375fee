// What the emulator of CUDA kernels asks of the stand-in. It needs none of torch's headers.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <vector>

namespace stand_in {

// A block of the device's memory, at the address under which the host can use it.
struct Allocation {
  char* start;
  size_t bytes;
  std::vector<bool> unwritten = {};  // for each byte, or empty if all have been written

  void mark(size_t from, size_t to, bool is_unwritten) {
    if (is_unwritten) unwritten.resize(bytes);
    to = std::min(to, unwritten.size());
    if (from < to) std::fill(unwritten.begin() + from, unwritten.begin() + to, is_unwritten);
  }
};

struct Driver {
  uintptr_t shift;  // from an address of the device to the host's for the same byte
  // The allocation that holds this address of the host, or else the nearest within `margin`.
  Allocation* (*find)(const void* address, size_t margin);
  // These take and give addresses of the device.
  void* (*allocate)(size_t bytes);
  bool (*release)(void* memory);
  void (*fail_assert)(const char* message);  // which throws
};

constexpr const char* kLibrary = "libparity_stand_in.so";

}  // namespace stand_in

extern "C" const stand_in::Driver* stand_in_driver();
