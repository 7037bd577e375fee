// The launch that is under way, and the threads of the one block that runs at a time.
#pragma once

#include <parity/cuda/emulator.h>

#include <exception>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "../tracer/events.h"
#include "hazards.h"

namespace parity::emulator {

// It advances whenever threads synchronise. 0 stands for never.
using Time = uint32_t;

struct Thread {
  enum State { kRuns, kAtBarrier, kAtWarpCall, kHasEnded };

  State state = kRuns;
  unsigned fiber = 0;
  Site waits_at = 0;
  bool has_reached_the_end = false;  // the closing brace of the kernel, and not a `return`
  WarpCall call = {};
  unsigned mask = 0, source = 0;
  uint64_t offered = 0, received = 0;
  Time fenced_at = 0;
  bool has_used_an_atomic = false;
};

struct Launch {
  const char* kernel;
  Extent grid, block;
  Site site;
  size_t dynamic_shared;
  size_t allowed_shared = 0;  // the dynamic shared memory that cudaFuncSetAttribute has asked for

  // Threads are numbered through the whole grid.
  uint32_t first_thread = 0, running = 0;
  std::vector<Thread> threads = {};  // of the block
  Time now = 0, last_barrier = 0;
  // For each thread of the block and each lane of its warp: when the two last met.
  std::vector<Time> met_at = {};
  std::unordered_map<uint32_t, Time> fenced_at = {};  // by the number of a block
  bool has_used_an_atomic = false;                    // of the block

  Thread& thread() { return threads[running - first_thread]; }
  // As in "thread 3 of block (1, 0)".
  std::string name_of(uint32_t thread) const;
};

// Null on the host.
inline thread_local Launch* ongoing;

// The host's launch, or its call of the runtime, throws this.
[[noreturn]] void end_launch(std::exception_ptr error);

// Lets the threads go on that wait for each other, once none can run. Adds them to `ready`.
void release_waiting(Launch& launch, std::vector<unsigned>& ready);

// The emulator's own code is not the kernel's, though the linker may give it a traced copy of an
// inline function.
class Unwatched {
 public:
  ~Unwatched() { tracer::watcher = watcher_; }

 private:
  tracer::Watcher* watcher_ = std::exchange(tracer::watcher, nullptr);
};

}  // namespace parity::emulator
