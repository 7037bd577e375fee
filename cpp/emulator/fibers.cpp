// A fiber starts by setcontext. It is then switched by _longjmp, which makes no system call.
#include "fibers.h"

#include <parity/cuda/emulator.h>
#include <sys/mman.h>
#include <ucontext.h>

#include <new>

namespace parity::emulator {
namespace {

// A GPU gives a thread half as much. Pages that are never touched cost nothing.
constexpr size_t kStackBytes = 1 << 20, kAllStacks = kMostThreads * kStackBytes;
// Or the tops of all stacks would compete for the same lines of the processor's cache.
constexpr size_t kStagger = 192;

Fiber fibers[kMostThreads];
Fiber* running_fiber;
jmp_buf scheduler;
char* all_stacks;

[[noreturn]] void start_fiber(unsigned number, void (*entry)()) {
  if (!all_stacks) {
    void* memory = mmap(nullptr, kAllStacks, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
    if (memory == MAP_FAILED) throw std::bad_alloc();
    madvise(memory, kAllStacks, MADV_NOHUGEPAGE);
    all_stacks = static_cast<char*>(memory);
  }
  ucontext_t context;
  getcontext(&context);
  context.uc_stack.ss_sp = all_stacks + number * kStackBytes;
  context.uc_stack.ss_size = kStackBytes - number * kStagger;
  context.uc_link = nullptr;
  makecontext(&context, entry, 0);
  fibers[number].has_started = true;
  setcontext(&context);
  __builtin_unreachable();
}

}  // namespace

Fiber& fiber_at(unsigned number) { return fibers[number]; }

void enter_fiber(unsigned number, void (*entry)()) {
  tracer::settle();
  if (!_setjmp(scheduler)) {
    running_fiber = &fibers[number];
    tracer::switch_calls(&running_fiber->calls);
    if (running_fiber->has_started) _longjmp(running_fiber->resumption, 1);
    start_fiber(number, entry);
  }
  tracer::switch_calls(nullptr);
}

void leave_fiber() {
  tracer::settle();
  if (!_setjmp(running_fiber->resumption)) _longjmp(scheduler, 1);
}

void abandon_fibers() {
  for (unsigned number = 0; number < kMostThreads && fibers[number].has_started; ++number) {
    fibers[number].has_started = false;
  }
}

bool is_on_a_fiber(const void* address) {
  return size_t(static_cast<const char*>(address) - all_stacks) < kAllStacks;
}

}  // namespace parity::emulator
