// Stacks on which the threads of a block wait for each other. Nothing here is of one processor.
#pragma once

#include <setjmp.h>

#include "../tracer/events.h"

namespace parity::emulator {

struct Fiber {
  jmp_buf resumption;
  bool has_started;
  tracer::Calls calls;
};

// Runs the fiber of that number until it leaves. One that has not started begins with `entry`,
// which must not return.
void enter_fiber(unsigned number, void (*entry)());
void leave_fiber();
Fiber& fiber_at(unsigned number);
// Each starts anew, after a launch that has ended with threads still waiting.
void abandon_fibers();
bool is_on_a_fiber(const void* address);

}  // namespace parity::emulator
