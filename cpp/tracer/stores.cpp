// Keeps the numbers that the user's code stores. hooks.cpp tells it of each access and each call.
#include "../core/stores.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstring>
#include <mutex>
#include <unordered_map>
#include <utility>
#include <vector>

#include "events.h"

namespace parity::tracer {
namespace {

// Beyond this many at one place, a sum that grows in memory keeps only its last value.
constexpr size_t kMostPartials = 1 << 14;
constexpr size_t kWidest = 64, kReadsKept = 16;  // bytes, addresses

// An instruction that stores, or a call, with all the calls that lead to it.
struct Place {
  Place* caller;
  void* instruction;
  size_t width;  // of the numbers that it stores, or 0 for a call
  std::vector<Place*> inside = {};
  std::vector<Store> stores = {};
  size_t partials = 0, others = 0;  // the others were integers or pointers
};

struct Latest {
  Place* place;
  size_t index;
};

struct Trace {
  const size_t* records;
  size_t limit, count = 0, ticks = 0;
  Place root = {};
  std::unordered_map<const char*, Latest> latest = {};
};

// A hook runs before its store, so the value is read at the next hook.
struct Pending {
  void* instruction;
  const char* address;
  size_t size;
  bool was_read, has_seen_a_read;
  char before[kWidest];
};

struct Thread {
  bool is_inside;  // the linker may give us the user's traced copy of an inline function
  size_t reads;
  Calls own_calls, *kernel_calls;
  const char* read[kReadsKept];
  Pending pending;
};

std::mutex lock;
std::atomic<Trace*> trace;
thread_local Thread thread;

Place& place_in(Place& caller, void* instruction, size_t width) {
  for (Place* place : caller.inside) {
    if (place->instruction == instruction && place->width == width) return *place;
  }
  return *caller.inside.emplace_back(new Place{&caller, instruction, width});
}

// The hooks tell no types. Read as numbers, integers and pointers are tiny, or NaN with a payload.
template <class Number>
bool is_no_number(Number number) {
  if (std::isnan(number)) return std::memcmp(&number, "\0", 2) != 0;
  return number != 0 && std::abs(number) < (sizeof number == sizeof(float) ? 1.2e-38 : 1e-150);
}

template <class Number>
void keep(Trace& into, Place& caller, const Pending& stored) {
  Place& place = place_in(caller, stored.instruction, sizeof(Number));
  for (size_t at = 0; at < stored.size; at += sizeof(Number)) {
    const char* address = stored.address + at;
    Number now, before;
    std::memcpy(&now, address, sizeof now);
    std::memcpy(&before, stored.before + at, sizeof before);
    if (is_no_number(now)) {
      ++place.others;
      continue;
    }
    const double time = *into.records - 1.0 + std::ldexp(++into.ticks, -36);
    const Store store{now, static_cast<double>(reinterpret_cast<size_t>(address)), time, 0};
    Latest& latest = into.latest[address];
    if (stored.was_read && latest.place == &place && place.stores[latest.index].value == before) {
      if (++place.partials > kMostPartials) {
        place.stores[latest.index] = store;
        continue;
      }
      place.stores[latest.index].is_partial = 1;
    }
    latest = {&place, place.stores.size()};
    place.stores.push_back(store);
    ++into.count;
  }
}

void keep_pending() {
  const std::lock_guard guard(lock);
  Trace* into = trace;
  if (!into || into->count > into->limit) return;
  Place* caller = &into->root;
  const Calls& calls = current_calls();
  for (size_t level = 0; level < calls.kept(); ++level) {
    caller = &place_in(*caller, calls.returns[level], 0);
  }
  // A vector register may hold either type, and only the right one matches a value of Python's.
  const Pending& stored = thread.pending;
  if (stored.size != sizeof(double)) keep<float>(*into, *caller, stored);
  if (stored.size % sizeof(double) == 0) keep<double>(*into, *caller, stored);
}

void hand_over(Place& place, StoreSink sink) {
  if (sink && place.stores.size() > place.others) {
    std::vector<void*> stack;
    for (Place* each = &place; each->caller; each = each->caller) stack.push_back(each->instruction);
    sink({place.stores.data(), place.stores.size(), place.width, stack.data(), stack.size()});
  }
  for (Place* inner : place.inside) {
    hand_over(*inner, sink);
    delete inner;
  }
}

}  // namespace

Calls& current_calls() { return thread.kernel_calls ? *thread.kernel_calls : thread.own_calls; }

void switch_calls(Calls* calls) { thread.kernel_calls = calls; }

void settle() {
  if (!trace.load(std::memory_order_relaxed) || thread.is_inside || !thread.pending.size) return;
  Watcher* const of_kernel = std::exchange(watcher, nullptr);
  thread.is_inside = true;
  keep_pending();
  thread.pending.size = 0;
  thread.is_inside = false;
  watcher = of_kernel;
}

void on_read(const void* address, size_t size) {
  if (!trace.load(std::memory_order_relaxed) || thread.is_inside) return;
  // For the copy of a struct, g++ calls the hook of the write first, and then that of the read.
  Pending& pending = thread.pending;
  if (pending.size != size || std::exchange(pending.has_seen_a_read, true)) settle();
  thread.read[thread.reads++ % kReadsKept] = static_cast<const char*>(address);
}

void on_write(const void* address, size_t size, void* instruction) {
  if (!trace.load(std::memory_order_relaxed) || thread.is_inside) return;
  settle();
  if (size % sizeof(float) || size > kWidest) return;
  Watcher* const of_kernel = std::exchange(watcher, nullptr);
  thread.is_inside = true;
  const char** end = thread.read + std::min(thread.reads, kReadsKept);
  const bool was_read = std::find(thread.read, end, address) != end;
  thread.pending = {instruction, static_cast<const char*>(address), size, was_read, false, {}};
  std::memcpy(thread.pending.before, address, size);
  thread.reads = 0;
  thread.is_inside = false;
  watcher = of_kernel;
}

void on_call(void* from) {
  if (thread.is_inside) return;
  settle();
  Calls& calls = current_calls();
  if (const size_t depth = calls.depth++; depth < Calls::kDeepest) {
    calls.returns[depth] = from;
    const uint64_t mixed = (calls.hashes[depth] ^ reinterpret_cast<uintptr_t>(from)) * 0x9e3779b97f4a7c15;
    calls.hashes[depth + 1] = mixed ^ mixed >> 32;
  }
}

void on_return() {
  if (thread.is_inside) return;
  settle();
  if (Calls& calls = current_calls(); calls.depth) --calls.depth;
}

}  // namespace parity::tracer

using namespace parity::tracer;

extern "C" void parity_start_tracing(const size_t* records, size_t limit) {
  thread.pending.size = 0;
  trace = new Trace{records, limit};
}

extern "C" bool parity_stop_tracing(parity::StoreSink sink) {
  settle();
  thread.is_inside = true;
  const std::lock_guard guard(lock);
  Trace* ended = trace.exchange(nullptr);
  const bool is_whole = !ended || ended->count <= ended->limit;
  if (ended) hand_over(ended->root, is_whole ? sink : nullptr);
  delete ended;
  thread.is_inside = false;
  return is_whole;
}
