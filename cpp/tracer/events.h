// What traced code does, as hooks.cpp reports it.
#pragma once

#include <cstddef>
#include <cstdint>

namespace parity::tracer {

// The calls of traced functions that are under way, the outermost first.
struct Calls {
  static constexpr size_t kDeepest = 256;

  size_t depth;
  void* returns[kDeepest];
  uint64_t hashes[kDeepest + 1];  // of the first so many of them

  size_t kept() const { return depth < kDeepest ? depth : kDeepest; }
};

// Those of the running thread, or of the kernel's thread that it runs.
Calls& current_calls();
// Null stands for the running thread's own.
void switch_calls(Calls* calls);

// Sees each access of a kernel before it is made. cpp/emulator/ has the only one.
struct Watcher {
  virtual void on_read(const void* address, size_t size, void* instruction) = 0;
  virtual void on_write(const void* address, size_t size, void* instruction) = 0;
};
inline thread_local Watcher* watcher;

void on_read(const void* address, size_t size);
void on_write(const void* address, size_t size, void* instruction);
void on_call(void* from);
void on_return();
// Something that is not traced is about to change memory, so the last store has to be read now.
void settle();

}  // namespace parity::tracer
