// What the runtime asks of emulator/, which only a build with CUDA kernels links.
#pragma once

// The report on the first fault of a kernel since the last time, or an empty text. Its lines are
// the kind, what happened, and two call stacks as offsets in this library.
extern "C" __attribute__((weak)) const char* parity_take_hazard();
