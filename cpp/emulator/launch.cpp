// Runs the blocks of a launch one after another, and each thread up to where it has to wait.
#include <alloca.h>
#include <unwind.h>

#include <algorithm>
#include <cstring>
#include <mutex>

#include "block.h"
#include "device_memory.h"
#include "fibers.h"
#include "watch.h"

// The kernels know these as threadIdx, blockIdx, blockDim and gridDim.
extern "C" {
parity::emulator::Extent parity_thread_index, parity_block_index, parity_block_size,
    parity_grid_size;
}

namespace parity::emulator {
namespace {

struct Kept {
  Kernel kernel;
  std::vector<char> arguments;
};

// What the fibers share with the scheduler.
struct Schedule {
  const Kept& kept;
  const tracer::Calls& of_host;
  Watch& watch;
  unsigned started = 0, fibers_in_use = 0;
  std::exception_ptr error = {};
};

thread_local Kept kept;
std::mutex launch_lock;  // a backward pass launches from a thread of its own
Schedule* schedule;
std::unordered_map<const void*, size_t> allowed_shared;  // by kernel

uint64_t volume_of(Extent extent) { return uint64_t{extent.x} * extent.y * extent.z; }

Extent index_in(Extent extent, unsigned number) {
  return {number % extent.x, number / extent.x % extent.y, number / extent.x / extent.y};
}

// With as many dimensions as `whole` uses.
std::string spelled(Extent index, Extent whole) {
  std::string text = std::to_string(index.x);
  if (whole.y == 1 && whole.z == 1) return text;
  text += ", " + std::to_string(index.y);
  if (whole.z != 1) text += ", " + std::to_string(index.z);
  return "(" + text + ")";
}

// Empty if a GPU takes it.
std::string reason_to_refuse(const Launch& launch, unsigned most_threads) {
  const Extent grid = launch.grid, block = launch.block;
  const std::string threads = "its blocks have " + spelled(block, block) + " threads";
  const std::string blocks = "its grid has " + spelled(grid, grid) + " blocks";
  if (!(block.x && block.y && block.z)) return threads;
  if (!(grid.x && grid.y && grid.z)) return blocks + ". Leave it out for an empty input";
  if (std::max(block.x, block.y) > kMostThreads || volume_of(block) > kMostThreads) {
    return threads + ", and may have " + std::to_string(kMostThreads) + " in all";
  }
  if (block.z > kMostThreadsInZ) {
    return threads + ", and may have " + std::to_string(kMostThreadsInZ) + " in z";
  }
  if (volume_of(block) > most_threads) {
    return threads + ", and its __launch_bounds__ allow " + std::to_string(most_threads);
  }
  if (grid.x > kMostBlocksInX) {
    return blocks + ", and may have " + std::to_string(kMostBlocksInX) + " in x";
  }
  if (std::max(grid.y, grid.z) > kMostBlocksInYOrZ) {
    return blocks + ", and may have " + std::to_string(kMostBlocksInYOrZ) + " in y and in z";
  }
  return reason_to_refuse_shared(launch, 0);
}

void select_thread(Launch& launch, unsigned number) {
  launch.running = launch.first_thread + number;
  parity_thread_index = index_in(launch.block, number);
}

[[gnu::noinline]] void run_thread(Launch& launch) {
  const std::vector<char>& arguments = schedule->kept.arguments;
  void* own = __builtin_alloca_with_align(arguments.size(), 8 * 64);
  std::memcpy(own, arguments.data(), arguments.size());
  tracer::watcher = &schedule->watch;
  schedule->kept.kernel.run(own);
  tracer::watcher = nullptr;
  schedule->watch.pause();
  launch.thread().state = Thread::kHasEnded;
}

// A thread that never waits leaves its stack to the next, so such a kernel switches no stacks.
void run_new_threads() {
  for (;;) {
    Launch& launch = *ongoing;
    const unsigned fiber = schedule->fibers_in_use - 1;
    try {
      while (schedule->started < launch.threads.size()) {
        select_thread(launch, schedule->started++);
        launch.thread().fiber = fiber;
        run_thread(launch);
      }
    } catch (...) {
      tracer::watcher = nullptr;
      schedule->error = std::current_exception();
    }
    leave_fiber();
  }
}

void run_on_fiber(unsigned fiber) {
  enter_fiber(fiber, run_new_threads);
  if (schedule->error) std::rethrow_exception(schedule->error);
}

void run_block(Launch& launch) {
  std::fill(launch.threads.begin(), launch.threads.end(), Thread());
  launch.last_barrier = ++launch.now;
  launch.has_used_an_atomic = false;
  schedule->watch.start_block();
  schedule->started = schedule->fibers_in_use = 0;
  while (schedule->started < launch.threads.size()) {
    const tracer::Calls& of_host = schedule->of_host;
    tracer::Calls& calls = fiber_at(schedule->fibers_in_use).calls;
    calls.depth = of_host.kept();
    std::copy_n(of_host.returns, calls.depth, calls.returns);
    calls.hashes[calls.depth] = of_host.hashes[calls.depth];
    run_on_fiber(schedule->fibers_in_use++);
  }
  std::vector<unsigned> ready;
  do {
    ready.clear();
    release_waiting(launch, ready);
    for (const unsigned number : ready) {
      select_thread(launch, number);
      run_on_fiber(launch.thread().fiber);
    }
  } while (!ready.empty());
  schedule->watch.end_block();
}

void run_grid(Launch& launch, Kept& kernel) {
  Watch watch(launch);
  watch.take_pointers(kernel.arguments.data(), kernel.arguments.size());
  Schedule own{kernel, tracer::current_calls(), watch};
  schedule = &own;
  parity_grid_size = launch.grid;
  parity_block_size = launch.block;
  launch.threads.resize(volume_of(launch.block));
  ongoing = &launch;
  try {
    for (uint32_t block = 0; block < volume_of(launch.grid); ++block) {
      parity_block_index = index_in(launch.grid, block);
      launch.first_thread = block * launch.threads.size();
      run_block(launch);
    }
  } catch (...) {
    ongoing = nullptr;
    abandon_fibers();
    throw;
  }
  ongoing = nullptr;
}

}  // namespace

std::string Launch::name_of(uint32_t thread) const {
  const auto count = static_cast<uint32_t>(threads.size());
  const std::string own = "thread " + spelled(index_in(block, thread % count), block);
  return own + " of block " + spelled(index_in(grid, thread / count), grid);
}

void end_launch(std::exception_ptr error) {
  if (!is_on_a_fiber(__builtin_frame_address(0))) std::rethrow_exception(error);
  // The kernel's frames may be noexcept, so they are left behind and not unwound.
  schedule->error = std::move(error);
  leave_fiber();
  __builtin_unreachable();
}

Watch& current_watch() { return schedule->watch; }

void allow_shared(const void* kernel, size_t bytes) {
  const std::lock_guard guard(launch_lock);
  allowed_shared[kernel] = bytes;
}

void keep_for_launch(const Kernel& kernel) {
  const Unwatched unwatched;
  if (ongoing) {
    stop_at({"unsupported", "a launch from inside a kernel", site_of(__builtin_return_address(0))});
  }
  const auto* bytes = static_cast<const char*>(kernel.arguments);
  kept = {kernel, {bytes, bytes + kernel.bytes}};
}

void launch_kept(Extent grid, Extent block, size_t dynamic_shared) {
  const std::lock_guard guard(launch_lock);
  const Site site = site_of(__builtin_return_address(0));
  Kept kernel = std::exchange(kept, {});
  if (!kernel.kernel.run) stop_at({"unsupported", "a launch of this form", site});
  Launch launch{kernel.kernel.name, grid, block, site, dynamic_shared};
  const auto allowed = allowed_shared.find(_Unwind_FindEnclosingFunction(kernel.kernel.inside));
  if (allowed != allowed_shared.end()) launch.allowed_shared = allowed->second;
  if (const std::string reason = reason_to_refuse(launch, kernel.kernel.most_threads);
      !reason.empty()) {
    refuse_launch(launch, reason);
  }
  if (volume_of(grid) > UINT32_MAX / volume_of(block)) {
    stop_at({"unsupported", "a launch of over 4 billion threads", site});
  }
  run_grid(launch, kernel);
}

void fail_assert(const char* message) {
  tracer::watcher = nullptr;
  std::exception_ptr error;
  try {
    driver().fail_assert(message);
  } catch (...) {
    error = std::current_exception();
  }
  end_launch(error);
}

}  // namespace parity::emulator

// The linker's --wrap sends a failed `assert` here.
extern "C" void __real___assert_fail(const char*, const char*, unsigned, const char*);
extern "C" void __wrap___assert_fail(const char* condition, const char* file, unsigned line,
                                     const char* function) {
  using namespace parity::emulator;
  if (!ongoing) __real___assert_fail(condition, file, line, function);
  const Unwatched unwatched;
  fail_assert((std::string(file) + ":" + std::to_string(line) + ": " + condition).c_str());
}
