// Checks each access of a launch: that it lies in its memory, reads what was written, and has no
// race.
#pragma once

#include <deque>
#include <optional>
#include <set>

#include "device_memory.h"
#include "history.h"

namespace parity::emulator {

class Watch final : public tracer::Watcher {
 public:
  explicit Watch(Launch& launch);
  ~Watch();

  // Makes each pointer of the device in these bytes one that the kernel can use.
  void take_pointers(char* bytes, size_t size);
  void start_block();
  // A read of unwritten memory is reported only now, since a race with a later write explains it.
  void end_block() const;
  // The running thread waits or ends.
  void pause();
  // The next write binds the name of a shared array, and is none of the kernel's own.
  void expect_binding() { is_binding_ = true; }

  void on_read(const void* address, size_t size, void* instruction) override;
  void on_write(const void* address, size_t size, void* instruction) override;
  void begin_atomic(void* address, size_t size, Atomic kind, bool is_of_one_block,
                    void* instruction);
  void end_atomic() { is_in_atomic_ = false; }

 private:
  // Memory that the launch has met.
  struct Region {
    enum Kind { kGlobal, kShared, kImage };

    Kind kind;
    Allocation& memory;
    std::string name;
    History history;

    Region(Kind kind, Allocation& memory, std::string name)
        : kind(kind), memory(memory), name(std::move(name)), history(memory.bytes) {}
    bool holds(const char* address, size_t size) const {
      const size_t offset = address - memory.start;
      return offset < memory.bytes && size <= memory.bytes - offset;
    }
  };

  struct Race {
    const Region* region;
    size_t offset, size;
    Access earlier, later;
  };

  // A write that races, unless it turns out to store what is there already.
  struct Suspect {
    Race race;
    std::string before;
  };

  struct UnwrittenRead {
    const Region* region;
    size_t offset, size;
    Access read;
  };

  Region* region_of(const char* address, size_t size, Access::Kind kind, Site site);
  Region& add_shared(SharedArray& array);
  void check(const void* address, size_t size, Access::Kind kind, bool reads, void* instruction);
  void check_races(Region& region, size_t offset, size_t size, const Access& access);
  void check_scope(const void* address, Site site);
  void follow_pointers(char* address, size_t size);
  void count_repeats(const void* address, Site site);
  bool is_peek(const Access& read, const Access& other) const;
  void judge_suspects();
  std::string action_of(const Access& access) const;
  [[noreturn]] void stop_at_race(const Race& race) const;
  [[noreturn]] void stop_outside(const char* address, size_t size, const Access& access) const;

  Launch& launch_;
  Allocation image_;
  std::deque<Region> regions_;
  std::vector<Region*> recent_;  // all of them, with those in use near the front
  size_t static_shared_ = 0;
  std::vector<Suspect> suspects_;
  std::optional<UnwrittenRead> unwritten_read_;
  std::vector<std::pair<char*, uintptr_t>> patched_;  // pointers in memory, with their old values
  std::set<uintptr_t> foreign_;  // what it was given that may point to the host's memory
  std::set<void*> peeks_;        // reads whose value an atomic operation has then checked
  const void* last_address_ = nullptr;
  // The addresses and the instructions of the last few reads.
  std::pair<const void*, void*> last_reads_[8] = {};
  size_t reads_ = 0;
  std::unordered_map<const void*, Access> block_atomics_;
  size_t repeats_ = 0;
  bool is_in_atomic_ = false, is_binding_ = false;
};

Watch& current_watch();

}  // namespace parity::emulator
