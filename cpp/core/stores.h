// What the runtime asks of tracer/, which only a traced build links.
#pragma once

#include <cstddef>

namespace parity {

// A row of the table that parity/ports/locate/stores.py reads.
struct Store {
  double value, address;
  double time;        // lies between the positions of two records of the step
  double is_partial;  // the same place has added to it since
};

// All that one instruction has stored, under one chain of callers.
struct StoresOfPlace {
  const Store* stores;
  size_t count, width;
  void* const* stack;  // return addresses, the innermost first
  size_t depth;
};

using StoreSink = void (*)(const StoresOfPlace&);

}  // namespace parity

// `records` counts the step's records so far.
extern "C" __attribute__((weak)) void parity_start_tracing(const size_t* records, size_t limit);
// Gives `sink` each place, unless there were more stores than the limit. It then returns false.
extern "C" __attribute__((weak)) bool parity_stop_tracing(parity::StoreSink sink);
