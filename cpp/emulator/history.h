// Which threads have last used each part of some memory, and whether a new use races with theirs.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "block.h"

namespace parity::emulator {

struct Access {
  enum Kind : uint32_t { kRead, kAtomic, kWrite };

  uint32_t thread;
  Time time;  // 0 in an empty slot
  Site site : 30;
  Kind kind : 2;
};

// Whether the running thread is certain to come after that access.
bool is_ordered(Launch& launch, const Access& earlier);

struct Cell {
  Access write;
  // Two are enough, since at least one of them is of another thread than the next writer.
  Access others[2];

  // Records the access, and returns an earlier one that nothing orders it with. Its time is 0 if
  // there is none.
  Access add(Launch& launch, const Access& access);
};

class History {
 public:
  explicit History(size_t bytes) : pages_((bytes + kPageBytes - 1) / kPageBytes) {}

  // The cells of a stretch that lies within one page. Each has `grain` bytes.
  std::span<Cell> cells_of(size_t offset, size_t size, size_t& grain);
  void clear();

  static constexpr size_t kPageBytes = 1024;

 private:
  // Its cells are as wide as the narrowest access so far, and at most 4 bytes.
  struct Page {
    size_t grain;
    std::vector<Cell> cells;
  };

  std::vector<std::unique_ptr<Page>> pages_;
};

}  // namespace parity::emulator
