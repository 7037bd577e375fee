// The memory that kernels may use: the stand-in's, and the shared arrays.
#pragma once

#include <deque>
#include <string>

#include "../stand_in/driver.h"
#include "block.h"

namespace parity::emulator {

using stand_in::Allocation;

const stand_in::Driver& driver();

// It lies in the middle of memory of its own, so an index that is far off is still laid on it.
struct SharedArray {
  static constexpr size_t kMargin = 1 << 22;

  std::string name;  // empty for the dynamic shared memory
  Allocation memory;
};
// Null if the address is in the margins of none.
SharedArray* shared_array_around(const void* address);

// Empty if the launch has room for that much static shared memory beside its dynamic.
std::string reason_to_refuse_shared(const Launch& launch, size_t static_bytes);
[[noreturn]] void refuse_launch(const Launch& launch, const std::string& reason);

// As in "4 bytes that start 8 bytes past the end of", for a stretch that is not within the memory.
std::string where_outside(const Allocation& memory, const void* address, size_t size);

}  // namespace parity::emulator
