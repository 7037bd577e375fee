#include "history.h"

#include <algorithm>

namespace parity::emulator {
namespace {

bool is_in_block(const Launch& launch, const Access& access) {
  return access.thread - launch.first_thread < launch.threads.size();
}

bool is_before_barrier(const Launch& launch, const Access& access) {
  return is_in_block(launch, access) && access.time < launch.last_barrier;
}

void keep_among_others(Launch& launch, Cell& cell, const Access& access) {
  for (Access& slot : cell.others) {
    const bool is_outdone = slot.kind <= access.kind && slot.time && is_ordered(launch, slot);
    if (!slot.time || is_outdone || is_before_barrier(launch, slot)) {
      slot = access;
      return;
    }
  }
  if (cell.others[1].kind <= access.kind) cell.others[1] = access;
}

}  // namespace

// A fence and then an atomic operation publish a write, which an atomic operation receives. Any
// such pair counts, whichever addresses it uses.
bool is_ordered(Launch& launch, const Access& earlier) {
  if (earlier.thread == launch.running || is_before_barrier(launch, earlier)) return true;
  if (!is_in_block(launch, earlier)) {
    if (!launch.has_used_an_atomic) return false;
    const auto fence = launch.fenced_at.find(earlier.thread / launch.threads.size());
    return fence != launch.fenced_at.end() && earlier.time < fence->second;
  }
  const unsigned own = launch.running - launch.first_thread,
                 other = earlier.thread - launch.first_thread;
  const bool shares_warp = own / kLanes == other / kLanes && !launch.met_at.empty();
  if (shares_warp && earlier.time < launch.met_at[own * kLanes + other % kLanes]) return true;
  return launch.thread().has_used_an_atomic && earlier.time < launch.threads[other].fenced_at;
}

Access Cell::add(Launch& launch, const Access& access) {
  const Access unordered_write = write.time && !is_ordered(launch, write) ? write : Access();
  Access rival = unordered_write;
  for (const Access& other : others) {
    const bool conflicts = access.kind == Access::kWrite || other.kind != access.kind;
    // Such a write was followed by one of the same value, which a reader may just as well see.
    const bool is_repeated = other.kind == Access::kWrite && access.kind == Access::kRead;
    if (!rival.time && other.time && conflicts && !is_repeated && !is_ordered(launch, other))
      rival = other;
  }
  if (access.kind != Access::kWrite) {
    keep_among_others(launch, *this, access);
    return rival;
  }
  if (unordered_write.time) keep_among_others(launch, *this, unordered_write);
  write = access;
  return rival;
}

std::span<Cell> History::cells_of(size_t offset, size_t size, size_t& grain) {
  const size_t spacing = offset | size | 4, finest = spacing & -spacing;
  std::unique_ptr<Page>& page = pages_[offset / kPageBytes];
  if (!page) page.reset(new Page{finest, std::vector<Cell>(kPageBytes / finest)});
  if (finest < page->grain) {
    std::vector<Cell> finer(kPageBytes / finest);
    for (size_t index = 0; index < finer.size(); ++index) {
      finer[index] = page->cells[index * finest / page->grain];
    }
    *page = {finest, std::move(finer)};
  }
  grain = page->grain;
  const int shift = __builtin_ctzl(grain);
  return {&page->cells[offset % kPageBytes >> shift], size >> shift};
}

void History::clear() {
  for (const std::unique_ptr<Page>& page : pages_) {
    if (page) std::fill(page->cells.begin(), page->cells.end(), Cell());
  }
}

}  // namespace parity::emulator
