// Barriers and the calls of a warp: who waits, who may go on, and who would wait in vain.
#include <algorithm>
#include <cstdio>

#include "block.h"
#include "fibers.h"
#include "watch.h"

namespace parity::emulator {
namespace {

std::string mask_text(unsigned mask) {
  char text[16];
  std::snprintf(text, sizeof text, "0x%08x", mask);
  return text;
}

uint64_t wait(Thread::State state, void* instruction) {
  current_watch().pause();
  Thread& thread = ongoing->thread();
  thread.state = state;
  thread.waits_at = site_of(instruction);
  leave_fiber();
  return thread.received;
}

// The lanes of one warp. The last warp of a block may have fewer than 32.
class Warp {
 public:
  Warp(Launch& launch, unsigned first)
      : launch_(launch),
        first_(first),
        count_(std::min<size_t>(kLanes, launch.threads.size() - first)) {}

  // Lanes that ask for the active mask wait until no other lane of their warp can join them.
  void release(std::vector<unsigned>& ready) {
    const size_t before = ready.size();
    for (unsigned lane = 0; lane < count_; ++lane) {
      if (is_at_call(lane) && at(lane).call != WarpCall::kActiveMask && !absent_for(lane)) {
        complete(at(lane).mask &
                     lanes_where([](const Thread& t) { return t.state != Thread::kHasEnded; }),
                 ready);
      }
    }
    for (unsigned lane = 0; lane < count_ && ready.size() == before; ++lane) {
      if (!is_at_call(lane) || at(lane).call != WarpCall::kActiveMask) continue;
      const Site site = at(lane).waits_at;
      complete(lanes_where([&](const Thread& t) {
                 return t.state == Thread::kAtWarpCall && t.waits_at == site;
               }),
               ready);
    }
  }

  void require_none_waiting() {
    for (unsigned lane = 0; lane < count_; ++lane) {
      if (!is_at_call(lane)) continue;
      const unsigned absent = __builtin_ctz(absent_for(lane));
      stop_at({"warp",
               name_of(lane) + " waits for the lanes of its mask " + mask_text(at(lane).mask) +
                   ", but " + name_of(absent) + " waits at another call, or with another mask",
               at(lane).waits_at, at(absent).waits_at});
    }
  }

 private:
  Thread& at(unsigned lane) { return launch_.threads[first_ + lane]; }
  bool is_at_call(unsigned lane) { return at(lane).state == Thread::kAtWarpCall; }
  std::string name_of(unsigned lane) {
    return launch_.name_of(launch_.first_thread + first_ + lane);
  }

  template <class Test>
  unsigned lanes_where(Test holds) {
    unsigned lanes = 0;
    for (unsigned lane = 0; lane < count_; ++lane) lanes |= unsigned{holds(at(lane))} << lane;
    return lanes;
  }

  // The lanes in its mask that have neither ended nor made the same call.
  unsigned absent_for(unsigned lane) {
    const Thread& own = at(lane);
    return own.mask & lanes_where([&](const Thread& other) {
             const bool is_there = other.state == Thread::kAtWarpCall && other.call == own.call &&
                                   other.mask == own.mask;
             return !is_there && other.state != Thread::kHasEnded;
           });
  }

  uint64_t answer_for(unsigned lane, unsigned lanes) {
    const Thread& own = at(lane);
    switch (own.call) {
      case WarpCall::kShuffle:
        if (!(lanes >> own.source & 1)) stop_at_shuffle(lane);
        return at(own.source).offered;
      case WarpCall::kBallot:
        return lanes & lanes_where([](const Thread& other) { return other.offered != 0; });
      case WarpCall::kMatch:
        return lanes &
               lanes_where([&](const Thread& other) { return other.offered == own.offered; });
      default:
        return lanes;
    }
  }

  [[noreturn]] void stop_at_shuffle(unsigned lane) {
    const Thread& own = at(lane);
    const std::string why = !(own.mask >> own.source & 1)
                                ? "is not in its mask " + mask_text(own.mask)
                            : own.source >= count_ ? "its block does not have"
                                                   : "has ended";
    stop_at({"warp",
             name_of(lane) + " shuffles from lane " + std::to_string(own.source) + ", which " + why,
             own.waits_at});
  }

  void complete(unsigned lanes, std::vector<unsigned>& ready) {
    launch_.met_at.resize(launch_.threads.size() * kLanes);
    const Time now = ++launch_.now;
    // Each learns what any of the others has learnt.
    Time known[kLanes] = {};
    for (unsigned left = lanes; left; left &= left - 1) {
      const unsigned lane = __builtin_ctz(left);
      at(lane).received = answer_for(lane, lanes);
      const Time* own = &launch_.met_at[(first_ + lane) * kLanes];
      for (unsigned other = 0; other < kLanes; ++other)
        known[other] = std::max(known[other], own[other]);
      known[lane] = now;
    }
    for (unsigned left = lanes; left; left &= left - 1) {
      const unsigned lane = __builtin_ctz(left);
      if (at(lane).call != WarpCall::kActiveMask) {
        std::copy_n(known, kLanes, &launch_.met_at[(first_ + lane) * kLanes]);
      }
      at(lane).state = Thread::kRuns;
      ready.push_back(first_ + lane);
    }
  }

  Launch& launch_;
  unsigned first_, count_;
};

// A thread that has left by `return` counts as having arrived, as it does on a GPU.
void release_barrier(Launch& launch, std::vector<unsigned>& ready) {
  std::vector<Thread>& threads = launch.threads;
  const auto first = std::ranges::find(threads, Thread::kAtBarrier, &Thread::state);
  if (first == threads.end()) return;
  const auto name_of = [&](const Thread& thread) {
    return launch.name_of(launch.first_thread + (&thread - threads.data()));
  };
  uint64_t counted = 0;
  for (const Thread& thread : threads) {
    const bool is_waiting = thread.state == Thread::kAtBarrier;
    if (is_waiting && thread.waits_at != first->waits_at) {
      stop_at({"barrier",
               name_of(*first) + " waits at one barrier, and " + name_of(thread) + " at another",
               first->waits_at, thread.waits_at});
    }
    if (thread.has_reached_the_end) {
      stop_at({"barrier",
               name_of(*first) + " waits at a barrier that " + name_of(thread) + " passes by",
               first->waits_at});
    }
    counted += is_waiting && thread.offered;
  }
  launch.last_barrier = ++launch.now;
  for (unsigned number = 0; number < threads.size(); ++number) {
    if (threads[number].state != Thread::kAtBarrier) continue;
    threads[number].state = Thread::kRuns;
    threads[number].received = counted;
    ready.push_back(number);
  }
}

}  // namespace

void release_waiting(Launch& launch, std::vector<unsigned>& ready) {
  const size_t count = launch.threads.size();
  for (unsigned first = 0; first < count; first += kLanes) Warp(launch, first).release(ready);
  if (!ready.empty()) return;
  for (unsigned first = 0; first < count; first += kLanes)
    Warp(launch, first).require_none_waiting();
  release_barrier(launch, ready);
}

void reach_end() { ongoing->thread().has_reached_the_end = true; }

unsigned own_lane() { return (ongoing->running - ongoing->first_thread) % kLanes; }

unsigned wait_for_block(bool is_counted) {
  const Unwatched unwatched;
  ongoing->thread().offered = is_counted;
  return wait(Thread::kAtBarrier, __builtin_return_address(0));
}

uint64_t wait_for_warp(WarpCall call, unsigned mask, uint64_t value, unsigned source) {
  const Unwatched unwatched;
  if (!(mask >> own_lane() & 1)) {
    stop_at({"warp",
             ongoing->name_of(ongoing->running) + " is not in its own mask " + mask_text(mask),
             site_of(__builtin_return_address(0))});
  }
  Thread& thread = ongoing->thread();
  thread.call = call;
  thread.mask = mask;
  thread.offered = value;
  thread.source = source;
  return wait(Thread::kAtWarpCall, __builtin_return_address(0));
}

void fence() {
  const Unwatched unwatched;
  const Time now = ++ongoing->now;
  ongoing->thread().fenced_at = now;
  ongoing->fenced_at[ongoing->first_thread / ongoing->threads.size()] = now;
}

}  // namespace parity::emulator
